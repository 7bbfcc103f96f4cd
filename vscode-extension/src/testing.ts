/** Debug Test in the Python extension's Test Explorer. It only ever starts debugpy, so its launch is taken over. */

import { type Entry, PYTHON_TYPES, isEntry, running } from "./configuration";

/** The pytest plugin or unittest runner of the Python extension reports its results through this pipe. */
const RESULTS_PIPE = "TEST_RUN_PIPE";

export function isTestLaunch(launch: Entry): boolean {
  return PYTHON_TYPES.includes(String(launch.type)) && isEntry(launch.env) && RESULTS_PIPE in launch.env;
}

/** The Test Explorer's launch says what runs, and the user's entry says how it is debugged. */
export function takeOver(launch: Entry, entry: Entry, inherited: Record<string, string | undefined>): Entry {
  // That launch repeats the editor's whole environment, which would override the entry's envFile.
  const theirs = Object.entries(launch.env as Entry).filter(([name, value]) => value !== inherited[name]);
  const ours = isEntry(entry.env) ? entry.env : {};
  const env = { ...Object.fromEntries(theirs), ...ours };
  for (const [name, value] of theirs) {
    if (["PATH", "PYTHONPATH"].includes(name) && ours[name]) env[name] = `${ours[name]}:${value}`;
  }
  return {
    // The Python extension knows its session by such a key.
    ...Object.fromEntries(Object.entries(launch).filter(([key]) => key.startsWith("__"))),
    cwd: launch.cwd,
    python: launch.python,
    ...running(entry, launch.program),
    args: launch.args,
    env,
    rules: [entry.rules ?? [], launch.rules ?? []].flat(),
  };
}
