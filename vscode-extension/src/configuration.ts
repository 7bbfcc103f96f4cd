/** What the extension adds to a launch configuration. The server checks all the rest. */

import manifest from "../package.json";

export type Entry = Record<string, unknown>;

export const TYPE = "python-cpp";
export const PYTHON_TYPES = ["python", "debugpy"];

const contribution = manifest.contributes.debuggers[0] as (typeof manifest.contributes.debuggers)[number];

export const LANGUAGES = contribution.languages;
export const READY_MADE: Entry[] = contribution.initialConfigurations;
export const CURRENT_FILE = READY_MADE[0] as Entry;

export function isEntry(value: unknown): value is Entry {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function keysFor(request: "launch" | "attach"): string[] {
  return Object.keys(contribution.configurationAttributes[request].properties);
}

export interface Workspace {
  folder?: string;
  /** The Python extension's choice. Without one, the server looks in the folder. */
  selectedInterpreter(): Promise<string | undefined>;
  /** The file of environment variables, if it exists. */
  envFile?: string;
}

export async function withDefaults(entry: Entry, workspace: Workspace): Promise<Entry> {
  // The server wrote this one, for a child process.
  if ("__parent" in entry) return entry;
  const result: Entry = { workspaceFolder: workspace.folder, ...entry };
  if (entry.request === "launch") {
    result.cwd ||= workspace.folder;
    if (workspace.envFile) result.envFile ??= workspace.envFile;
    // The debug console would cover the terminal, where the program may be asking for input.
    if (entry.console === "integratedTerminal") result.internalConsoleOptions ??= "neverOpen";
    // This command exists only beside the Python extension, and names what is the default here.
    if (result.python === "${command:python.interpreterPath}") delete result.python;
    if (!result.python && !entry.pythonPath && !entry.executable) {
      const selected = await workspace.selectedInterpreter();
      if (selected) result.python = selected;
    }
  }
  return result;
}

/** For a start from a tab that holds no Python: `${file}` as the script, or as pytest's argument, is `lastFile`. */
export function withLastPythonFile(entry: Entry, lastFile: string | undefined): Entry {
  const file = () => {
    if (!lastFile) throw new Error("Open the Python file to debug, or name it in launch.json.");
    return lastFile;
  };
  if (entry.program === "${file}") return { ...entry, program: file() };
  if (entry.module !== "pytest" || !Array.isArray(entry.args)) return entry;
  return { ...entry, args: entry.args.map((word) => (word === "${file}" ? file() : word)) };
}

export function withPurpose(entries: unknown, purpose: string): Entry | undefined {
  const ours = [entries].flat().filter(isEntry).filter((entry) => entry.type === TYPE && entry.request === "launch");
  return ours.find((entry) => Array.isArray(entry.purpose) && entry.purpose.includes(purpose));
}

/** The entry as a launch of `program`, whatever it would run by itself. */
export function running(entry: Entry, program: unknown): Entry {
  const rest = Object.entries(entry).filter(([key]) => !["module", "code", "executable", "purpose"].includes(key));
  return { ...Object.fromEntries(rest), program };
}
