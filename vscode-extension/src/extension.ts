import { statSync } from "node:fs";
import { resolve } from "node:path";

import * as vscode from "vscode";

import { arrayViewer } from "./arrayViewer";
import { convert, debugFile, launchEntries, pickArgs, pickProcess } from "./commands";
import { CURRENT_FILE, LANGUAGES, READY_MADE, TYPE, withDefaults, withLastPythonFile, withPurpose } from "./configuration";
import { ISOLATED, serverCandidates, serverInterpreter } from "./interpreters";
import { pauseAll } from "./pauseAll";
import { inlineValues, remarks } from "./sessions";
import { isTestLaunch, takeOver } from "./testing";

const LAST_FILE = "lastPythonFile";
// A tab of any other language may still hold a script, such as one without a suffix.
const NO_SCRIPTS = [...LANGUAGES.filter((language) => language !== "python"), "json", "jsonc", "cmake", "markdown"];

interface PythonExtension {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
    resolveEnvironment(path: { path: string }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  };
}

async function selectedInterpreter(folder?: vscode.WorkspaceFolder): Promise<string | undefined> {
  try {
    const api = await vscode.extensions.getExtension<PythonExtension>("ms-python.python")?.activate();
    const active = await api?.environments.resolveEnvironment(api.environments.getActiveEnvironmentPath(folder?.uri));
    return active?.executable.uri?.fsPath;
  } catch (error) {
    console.warn("The Python extension did not name its interpreter", error);
    return undefined;
  }
}

/** The workspace's .env, or the file that the Python extension has been told to read in its place. */
function envFile(folder?: vscode.WorkspaceFolder): string | undefined {
  if (!folder) return undefined;
  const setting = vscode.workspace.getConfiguration("python", folder.uri).get<string>("envFile") ?? ".env";
  const path = resolve(folder.uri.fsPath, setting.replaceAll("${workspaceFolder}", () => folder.uri.fsPath));
  // A venv may have that name too.
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? path : undefined;
}

function rememberPythonFiles(state: vscode.Memento): vscode.Disposable {
  const remember = (editor?: vscode.TextEditor) => {
    const document = editor?.document;
    if (document?.languageId === "python" && document.uri.scheme === "file") void state.update(LAST_FILE, document.fileName);
  };
  remember(vscode.window.activeTextEditor);
  return vscode.window.onDidChangeActiveTextEditor((editor) => {
    // A session opens the files that it steps through, which are not what the user would run next.
    if (!vscode.debug.activeDebugSession) remember(editor);
  });
}

function resolver(state: vscode.Memento): vscode.DebugConfigurationProvider {
  return {
    async resolveDebugConfiguration(folder, given) {
      // F5 with no launch.json gives an entry with no request.
      let entry = given.request ? given : { ...CURRENT_FILE, ...given };
      const document = vscode.window.activeTextEditor?.document;
      if (!document || NO_SCRIPTS.includes(document.languageId)) {
        entry = withLastPythonFile(entry, state.get(LAST_FILE)) as typeof entry;
      } else if (entry.program === "${file}") {
        void state.update(LAST_FILE, document.fileName);
      }
      const workspace = {
        folder: folder?.uri.fsPath,
        envFile: envFile(folder),
        selectedInterpreter: () => selectedInterpreter(folder),
      };
      return (await withDefaults(entry, workspace)) as vscode.DebugConfiguration;
    },
  };
}

/** VS Code resolves a launch again, as one of ours, when a provider has changed its type. */
const testResolver: vscode.DebugConfigurationProvider = {
  resolveDebugConfiguration(folder, given) {
    const entry = isTestLaunch(given) && withPurpose(launchEntries(folder), "debug-test");
    return entry ? (takeOver(given, entry, process.env) as vscode.DebugConfiguration) : given;
  },
};

function serverFactory(server: string): vscode.DebugAdapterDescriptorFactory {
  // A child's configuration names no interpreter, and its parent's may be the only one that will do.
  const programs = (session?: vscode.DebugSession): string[] =>
    session ? [...[session.configuration.python ?? []].flat().slice(0, 1), ...programs(session.parentSession)] : [];
  return {
    async createDebugAdapterDescriptor(session) {
      if (process.platform !== "linux" || !["x64", "arm64"].includes(process.arch)) {
        throw new Error("Python+C++ needs Linux on x86-64 or arm64. Open the folder through SSH, WSL or a container.");
      }
      const folder = session.workspaceFolder;
      const cwd = folder?.uri.fsPath;
      const named = [...programs(session), (await selectedInterpreter(folder)) ?? []].flat();
      const python = await serverInterpreter(serverCandidates(named, cwd), cwd);
      const log = vscode.workspace.getConfiguration(TYPE).get<string>("logFile");
      return new vscode.DebugAdapterExecutable(python, [...ISOLATED, server, ...(log ? ["--log", log] : [])], { cwd });
    },
  };
}

export function activate(context: vscode.ExtensionContext): void {
  context.subscriptions.push(
    rememberPythonFiles(context.workspaceState),
    inlineValues(),
    remarks(),
    pauseAll(),
    arrayViewer(context.extensionUri),
    vscode.debug.registerDebugConfigurationProvider(TYPE, resolver(context.workspaceState)),
    vscode.debug.registerDebugConfigurationProvider("*", testResolver),
    vscode.debug.registerDebugConfigurationProvider(
      TYPE,
      { provideDebugConfigurations: () => READY_MADE as vscode.DebugConfiguration[] },
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, serverFactory(context.asAbsolutePath("dist/server"))),
    vscode.commands.registerCommand(`${TYPE}.pickProcess`, pickProcess),
    vscode.commands.registerCommand(`${TYPE}.pickArgs`, pickArgs),
    vscode.commands.registerCommand(`${TYPE}.debugFile`, debugFile),
    vscode.commands.registerCommand(`${TYPE}.convert`, convert),
  );
}
