/** What the extension adds to a launch configuration. The server checks all the rest. */

import manifest from "../package.json";

export type Entry = Record<string, unknown>;

export const TYPE = "python-cpp";

const contribution = manifest.contributes.debuggers[0] as (typeof manifest.contributes.debuggers)[number];

export const READY_MADE: Entry[] = contribution.initialConfigurations;
export const CURRENT_FILE = READY_MADE[0] as Entry;

export function keysFor(request: "launch" | "attach"): string[] {
  return Object.keys(contribution.configurationAttributes[request].properties);
}

export async function withDefaults(
  entry: Entry,
  folder: string | undefined,
  interpreter: () => Promise<string>,
): Promise<Entry> {
  // The server wrote this one, for a child process.
  if ("__parent" in entry) return entry;
  const result: Entry = { workspaceFolder: folder, ...entry };
  if (entry.request === "launch") {
    result.cwd ||= folder;
    // The debug console would cover the terminal, where the program may be asking for input.
    if (entry.console === "integratedTerminal") result.internalConsoleOptions ??= "neverOpen";
    if (!entry.python && !entry.pythonPath && !entry.executable) result.python = await interpreter();
  }
  return result;
}
