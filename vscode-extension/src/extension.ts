import * as vscode from "vscode";

import { convert, pickArgs, pickProcess } from "./commands";
import { CURRENT_FILE, READY_MADE, TYPE, withDefaults } from "./configuration";
import { ISOLATED, serverCandidates, serverInterpreter, workspaceInterpreter } from "./interpreters";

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

async function interpreter(folder?: vscode.WorkspaceFolder): Promise<string> {
  return (await selectedInterpreter(folder)) ?? workspaceInterpreter(folder?.uri.fsPath);
}

const resolver: vscode.DebugConfigurationProvider = {
  async resolveDebugConfiguration(folder, given) {
    // F5 with no launch.json gives an entry with no request.
    if (!given.request && vscode.window.activeTextEditor?.document.languageId !== "python") {
      throw new Error("Open the Python file to debug, or add a Python+C++ entry to launch.json.");
    }
    const entry = given.request ? given : { ...CURRENT_FILE, ...given };
    return (await withDefaults(entry, folder?.uri.fsPath, () => interpreter(folder))) as vscode.DebugConfiguration;
  },
};

function serverFactory(server: string): vscode.DebugAdapterDescriptorFactory {
  // A child's configuration names no interpreter, and its parent's may be the only one that will do.
  const programs = (session?: vscode.DebugSession): string[] =>
    session ? [...[session.configuration.python ?? []].flat().slice(0, 1), ...programs(session.parentSession)] : [];
  return {
    async createDebugAdapterDescriptor(session) {
      if (process.platform !== "linux" || process.arch !== "x64") {
        throw new Error("Python+C++ runs on Linux x86-64. Open the folder there, through SSH, WSL or a container.");
      }
      const folder = session.workspaceFolder;
      const cwd = folder?.uri.fsPath;
      const python = await serverInterpreter(serverCandidates([...programs(session), await interpreter(folder)]), cwd);
      const log = vscode.workspace.getConfiguration(TYPE).get<string>("logFile");
      return new vscode.DebugAdapterExecutable(python, [...ISOLATED, server, ...(log ? ["--log", log] : [])], { cwd });
    },
  };
}

export function activate(context: vscode.ExtensionContext): void {
  context.subscriptions.push(
    vscode.debug.registerDebugConfigurationProvider(TYPE, resolver),
    vscode.debug.registerDebugConfigurationProvider(
      TYPE,
      { provideDebugConfigurations: () => READY_MADE as vscode.DebugConfiguration[] },
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, serverFactory(context.asAbsolutePath("dist/server"))),
    vscode.commands.registerCommand(`${TYPE}.pickProcess`, pickProcess),
    vscode.commands.registerCommand(`${TYPE}.pickArgs`, pickArgs),
    vscode.commands.registerCommand(`${TYPE}.convert`, convert),
  );
}
