const { existsSync, readFileSync } = require("node:fs");
const { Uri } = require("vscode");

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
