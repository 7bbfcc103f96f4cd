const { existsSync, readFileSync } = require("node:fs");
const { Uri, commands, debug, window, workspace } = require("vscode");

// The real one starts debugpy like this, and knows its session by the marker.
commands.registerCommand("python.debugTest", () => {
  const [folder] = workspace.workspaceFolders;
  debug.onDidTerminateDebugSession((session) => {
    if (session.configuration.__vscodeTestSessionMarker !== "mine") return;
    window.showInformationMessage(`Results: ${readFileSync(session.configuration.env.TEST_RUN_PIPE, "utf8")}`);
  });
  return debug.startDebugging(folder, {
    name: "Debug Unit Test",
    type: "debugpy",
    request: "launch",
    program: Uri.joinPath(folder.uri, "runner.py").fsPath,
    args: ["test_area"],
    cwd: folder.uri.fsPath,
    env: { ...process.env, TEST_RUN_PIPE: Uri.joinPath(folder.uri, "results").fsPath },
    purpose: [],
    __vscodeTestSessionMarker: "mine",
  });
});

exports.activate = () => ({
  environments: {
    // With no selection, the real one answers with this bare name too.
    getActiveEnvironmentPath(folder) {
      const file = Uri.joinPath(folder, "selection.txt").fsPath;
      return { path: existsSync(file) ? readFileSync(file, "utf8") : "python" };
    },
    resolveEnvironment: async ({ path }) => (existsSync(path) ? { executable: { uri: Uri.file(path) } } : undefined),
  },
});
