/** Pause All: a job's ranks and workers each have a session, and VS Code's own Pause reaches only one. */

import * as vscode from "vscode";

import { TYPE } from "./configuration";

export function pauseAll(): vscode.Disposable {
  const sessions = new Set<vscode.DebugSession>();
  const pause = (session: vscode.DebugSession) => session.customRequest("pause", { threadId: 0 });
  return vscode.Disposable.from(
    // The Call Stack view lists a session well before `onDidStartDebugSession` tells of it.
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
      createDebugAdapterTracker: (session) => void sessions.add(session),
    }),
    vscode.debug.onDidTerminateDebugSession((session) => sessions.delete(session)),
    // A session that is just starting or ending refuses, which must not keep the others running.
    vscode.commands.registerCommand(`${TYPE}.pauseAll`, () => Promise.allSettled([...sessions].map(pause))),
  );
}
