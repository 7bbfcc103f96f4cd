/** The commands that ask the user something. */

import * as vscode from "vscode";

import { conversions, withEntry } from "./convert";
import { listProcesses } from "./processes";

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

async function openLaunchFile(): Promise<vscode.TextDocument | undefined> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders[0]) throw new Error("Open the folder that has your .vscode/launch.json first.");
  const folder = folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0];
  if (!folder) return undefined;
  try {
    return await vscode.workspace.openTextDocument(vscode.Uri.joinPath(folder.uri, ".vscode", "launch.json"));
  } catch {
    throw new Error(`${folder.name} has no .vscode/launch.json to convert. F5 on a Python file needs none.`);
  }
}

export async function convert(): Promise<void> {
  const document = await openLaunchFile();
  if (!document) return;
  const items = conversions(document.getText()).map((each) => ({ label: each.from.join(" + "), ...each }));
  if (!items.length) throw new Error("launch.json has no entry of type debugpy, python or pythoncpp to convert.");
  const chosen =
    items.length > 1 ? await vscode.window.showQuickPick(items, { placeHolder: "The entries to convert" }) : items[0];
  if (!chosen) return;

  const editor = await vscode.window.showTextDocument(document);
  const whole = new vscode.Range(0, 0, document.lineCount, 0);
  await editor.edit((edit) => edit.replace(whole, withEntry(document.getText(), chosen.entry)));
  await document.save();
  editor.revealRange(new vscode.Range(document.lineCount - 1, 0, document.lineCount - 1, 0));
  void vscode.window.showInformationMessage(`Added a Python+C++ entry for ${chosen.label}.`);
  // On its own, since VS Code shows only the first line's worth of a message.
  if (chosen.dropped.length) void vscode.window.showWarningMessage(`Keys left out: ${chosen.dropped.join(", ")}.`);
}
