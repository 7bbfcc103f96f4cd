/** View Array: a panel for each array, which asks the server for pages and follows the session's stops. */

import { randomUUID } from "node:crypto";

import * as vscode from "vscode";

import { TYPE } from "./configuration";

interface Frame {
  id: number;
  name: string;
}

/** What the Variables view passes to a command of its menu. */
interface Clicked {
  sessionId?: string;
  container?: { variablesReference?: number };
  variable?: { name: string; evaluateName?: string };
}

interface Message {
  type: string;
  command?: string;
  event?: string;
  arguments?: { frameId?: number };
  body?: { threadId?: number; stackFrames?: Frame[] };
}

const RESUMES = ["continue", "next", "stepIn", "stepOut", "restart"];

/** Listens to a session, since VS Code 1.85 does not tell an extension which frame is selected. */
class Follower implements vscode.DebugAdapterTracker {
  readonly panels = new Set<Panel>();
  readonly frameNames = new Map<number, string>();
  selectedFrame?: number;

  constructor(readonly session: vscode.DebugSession) {}

  onWillReceiveMessage(message: Message): void {
    if (message.command === "scopes") this.selectedFrame = message.arguments?.frameId;
    if (RESUMES.includes(message.command ?? "")) this.panels.forEach((panel) => panel.idle("The program is running."));
  }

  onDidSendMessage({ event, body }: Message): void {
    body?.stackFrames?.forEach((frame) => this.frameNames.set(frame.id, frame.name));
    if (event === "stopped") {
      this.frameNames.clear();
      this.panels.forEach((panel) => void panel.follow(body?.threadId));
    }
  }

  onWillStopSession(): void {
    this.panels.forEach((panel) => panel.idle("The session has ended."));
    followers.delete(this.session.id);
  }
}

const followers = new Map<string, Follower>();

class Panel {
  private readonly webview: vscode.Webview;
  private readonly frameName?: string;
  // Rises at each stop, so that a late answer about an earlier one is dropped.
  private turn = 0;

  /** `place` names the variable as the `arrayPage` request takes it. Only an expression outlives its stop. */
  constructor(
    private readonly follower: Follower,
    private place: { name: string; frameId?: number; variablesReference?: number },
    folder: vscode.Uri,
  ) {
    this.frameName = follower.frameNames.get(place.frameId ?? 0);
    const options = { enableScripts: true, localResourceRoots: [folder], retainContextWhenHidden: true };
    const column = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const panel = vscode.window.createWebviewPanel(`${TYPE}.array`, place.name, column, options);
    this.webview = panel.webview;
    this.webview.onDidReceiveMessage((request) => this.answer(request));
    this.webview.html = html(this.webview, folder);
    follower.panels.add(this);
    panel.onDidDispose(() => follower.panels.delete(this));
  }

  private async answer({ id, ...asked }: { id: number }): Promise<void> {
    try {
      const page = await this.follower.session.customRequest("arrayPage", { ...asked, ...this.place });
      await this.webview.postMessage({ id, page });
    } catch (error) {
      await this.webview.postMessage({ id, error: (error as Error).message });
    }
  }

  idle(reason: string): void {
    this.turn++;
    void this.webview.postMessage({ idle: reason });
  }

  /** Looks for the newest frame of the function that the array was opened in. */
  async follow(threadId?: number): Promise<void> {
    if (this.place.variablesReference) return this.idle("This is from an earlier stop. Open it again.");
    const turn = ++this.turn;
    const reply = await this.follower.session.customRequest("stackTrace", { threadId, levels: 200 }).then(
      (found: { stackFrames: Frame[] }) => found.stackFrames,
      () => [],
    );
    if (turn !== this.turn) return;
    const frame = reply.find((each) => each.name === this.frameName);
    if (!frame) return this.idle(`${this.frameName ?? "Its function"} is not on this thread's stack.`);
    this.place = { name: this.place.name, frameId: frame.id };
    await this.webview.postMessage({ refresh: true });
  }
}

function html(webview: vscode.Webview, folder: vscode.Uri): string {
  const nonce = randomUUID();
  const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(folder, name));
  return `<!DOCTYPE html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'">
<link rel="stylesheet" href="${file("arrayStyle.css")}">
<p id="status" role="status"></p>
<main>
  <p id="line"></p>
  <form id="controls"></form>
  <figure><div id="picture"><canvas></canvas></div><figcaption></figcaption></figure>
  <form id="paging"></form>
  <table></table>
</main>
<script nonce="${nonce}" src="${file("arrayPage.js")}"></script>`;
}

async function viewArray(folder: vscode.Uri, clicked?: Clicked): Promise<void> {
  const follower = followers.get(clicked?.sessionId ?? vscode.debug.activeDebugSession?.id ?? "");
  if (!follower) throw new Error("View Array needs a Python+C++ session that is stopped.");
  const variable = clicked?.variable;
  const reference = clicked?.container?.variablesReference;
  if (variable && !variable.evaluateName && reference) {
    new Panel(follower, { name: variable.name, variablesReference: reference }, folder);
    return;
  }
  const prompt = "An array, a tensor or pointer,COUNT in the selected frame";
  const name = variable?.evaluateName ?? variable?.name ?? (await vscode.window.showInputBox({ prompt }));
  if (name) new Panel(follower, { name, frameId: follower.selectedFrame }, folder);
}

export function arrayViewer(extension: vscode.Uri): vscode.Disposable {
  const folder = vscode.Uri.joinPath(extension, "dist");
  return vscode.Disposable.from(
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, {
      createDebugAdapterTracker: (session) => followers.set(session.id, new Follower(session)).get(session.id),
    }),
    vscode.commands.registerCommand(`${TYPE}.viewArray`, (clicked?: Clicked) => viewArray(folder, clicked)),
  );
}
