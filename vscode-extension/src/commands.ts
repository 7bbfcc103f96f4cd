/** The commands of the palette, the title bar and launch.json. */

import * as vscode from "vscode";

import { CURRENT_FILE, running, withPurpose } from "./configuration";
import { conversions, withEntry } from "./convert";
import { listProcesses } from "./processes";

const EMPTY_LAUNCH_FILE = `${JSON.stringify({ version: "0.2.0", configurations: [] }, null, 4)}\n`;

export async function pickProcess(): Promise<string | undefined> {
  const items = (await listProcesses()).map((process) => ({
    label: process.name,
    description: String(process.pid),
    detail: process.command,
  }));
  const options = { placeHolder: "The process to attach to", matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.description;
}

export function pickArgs(): Thenable<string | undefined> {
  return vscode.window.showInputBox({ prompt: "The program's arguments" });
}

/** The entries of launch.json, or of the workspace file or the settings where there is none. */
export function launchEntries(folder?: vscode.WorkspaceFolder): unknown[] {
  return vscode.workspace.getConfiguration("launch", folder?.uri).get("configurations") ?? [];
}

export async function debugFile(file = vscode.window.activeTextEditor?.document.uri): Promise<void> {
  if (!file) throw new Error("Open the Python file to debug.");
  const folder = vscode.workspace.getWorkspaceFolder(file);
  const entry = withPurpose(launchEntries(folder), "debug-in-terminal") ?? CURRENT_FILE;
  await vscode.debug.startDebugging(folder, running(entry, file.fsPath) as vscode.DebugConfiguration);
}

async function chooseFolder(): Promise<vscode.WorkspaceFolder | undefined> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders[0]) throw new Error("Open the folder that has your .vscode/launch.json first.");
  return folders.length > 1 ? vscode.window.showWorkspaceFolderPick() : folders[0];
}

export async function convert(): Promise<void> {
  const folder = await chooseFolder();
  if (!folder) return;
  const file = vscode.Uri.joinPath(folder.uri, ".vscode", "launch.json");
  const existing = await Promise.resolve(vscode.workspace.openTextDocument(file)).catch(() => undefined);
  const source = existing?.getText() ?? JSON.stringify({ configurations: launchEntries(folder) });
  const items = conversions(source).map((each) => ({ label: each.from.join(" + "), ...each }));
  if (!items.length && !existing) items.push({ label: "the current file", from: [], entry: CURRENT_FILE, dropped: [] });
  if (!items.length) throw new Error("launch.json has no entry of type debugpy, python or pythoncpp to convert.");
  const chosen =
    items.length > 1 ? await vscode.window.showQuickPick(items, { placeHolder: "The entries to convert" }) : items[0];
  if (!chosen) return;

  if (!existing) await vscode.workspace.fs.writeFile(file, Buffer.from(EMPTY_LAUNCH_FILE));
  const document = existing ?? (await vscode.workspace.openTextDocument(file));
  const editor = await vscode.window.showTextDocument(document);
  const whole = new vscode.Range(0, 0, document.lineCount, 0);
  await editor.edit((edit) => edit.replace(whole, withEntry(document.getText(), chosen.entry)));
  await document.save();
  editor.revealRange(new vscode.Range(document.lineCount - 1, 0, document.lineCount - 1, 0));
  void vscode.window.showInformationMessage(`Added a Python+C++ entry for ${chosen.label}.`);
  // On its own, since VS Code shows only the first line's worth of a message.
  if (chosen.dropped.length) void vscode.window.showWarningMessage(`Keys left out: ${chosen.dropped.join(", ")}.`);
}
