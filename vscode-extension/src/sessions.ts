/** What the extension shows while one of its sessions runs. */

import * as vscode from "vscode";

import { LANGUAGES, TYPE } from "./configuration";
import { namesAbove } from "./inline";

const MOST_REMARKS = 3;
const SHOW = "Show Debug Console";

const provider: vscode.InlineValuesProvider = {
  provideInlineValues(document, visible, context) {
    const isPython = ["python", "cython"].includes(document.languageId);
    return namesAbove(document.getText(), context.stoppedLocation.start.line, isPython)
      .filter(({ line }) => visible.start.line <= line && line <= visible.end.line)
      .map(({ text, line, column }) => {
        const range = new vscode.Range(line, column, line, column + text.length);
        return new vscode.InlineValueVariableLookup(range, text);
      });
  },
};

/** The provider exists only while a session of ours is active, since it would replace other debuggers' values. */
export function inlineValues(): vscode.Disposable {
  let registration: vscode.Disposable | undefined;
  const listener = vscode.debug.onDidChangeActiveDebugSession((session) => {
    registration?.dispose();
    registration = session?.type === TYPE ? vscode.languages.registerInlineValuesProvider(LANGUAGES, provider) : undefined;
  });
  return vscode.Disposable.from(listener, { dispose: () => registration?.dispose() });
}

function root(session: vscode.DebugSession): vscode.DebugSession {
  return session.parentSession ? root(session.parentSession) : session;
}

async function notify(text: string): Promise<void> {
  // A notification would turn Markdown's links into buttons, and the text may quote the program.
  const chosen = await vscode.window.showWarningMessage(text.trim().replaceAll("](", "] ("), SHOW);
  if (chosen) await vscode.commands.executeCommand("workbench.panel.repl.view.focus");
}

/** A launch in the terminal hides the Debug Console, so the server's explanations become notifications too. */
export function remarks(): vscode.Disposable {
  const shown = new WeakMap<vscode.DebugSession, Set<string>>();
  return vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
    createDebugAdapterTracker(session) {
      if (root(session).configuration.internalConsoleOptions !== "neverOpen") return undefined;
      const texts = shown.get(root(session)) ?? new Set();
      shown.set(root(session), texts);
      // Before the program starts, there is only the output of setupCommands.
      let hasStarted = false;
      return {
        onDidSendMessage({ event, body }) {
          hasStarted ||= event === "process";
          if (!hasStarted || event !== "output" || body.category !== "console") return;
          // Log messages come the same way, and whoever has set a logpoint reads the console.
          if (vscode.debug.breakpoints.some((each) => each.enabled && each.logMessage)) return;
          if (texts.size < MOST_REMARKS && !texts.has(body.output)) {
            texts.add(body.output);
            void notify(body.output);
          }
        },
      };
    },
  });
}
