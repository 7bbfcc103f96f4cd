/** Finds an interpreter for the server, which then finds the program's. They need not be the same. */

import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

const PROBE = `import sys, _ctypes
assert sys.implementation.name == "cpython" and sys.version_info >= (3, 10)
print(sys.executable)`;

/** These keep the user's packages and PYTHON* variables from the server, and leave them for the program. */
export const ISOLATED = ["-I", "-S"];

function pathsIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** Where python3 is too old, as on enterprise systems, any newer one on the PATH or in the workspace will do. */
export function* serverCandidates(programs: string[], workspace?: string): Generator<string> {
  yield* new Set(["python3", ...programs, "/usr/bin/python3"]);
  const onPath = (process.env.PATH ?? "").split(":").flatMap(pathsIn);
  yield* onPath.filter((path) => /\/python3\.\d\d$/.test(path));
  if (workspace) yield* pathsIn(workspace).map((each) => join(each, "bin", "python")).filter(existsSync);
}

/** The real executable of the first that will do: a shim would change the environment that the program inherits. */
export async function serverInterpreter(candidates: Iterable<string>, cwd?: string): Promise<string> {
  const tried: string[] = [];
  for (const candidate of candidates) {
    tried.push(candidate);
    try {
      const { stdout } = await promisify(execFile)(candidate, [...ISOLATED, "-c", PROBE], { cwd, timeout: 10_000 });
      const executable = stdout.trim().split("\n").at(-1);
      if (executable) return executable;
    } catch {
      continue;
    }
  }
  throw new Error(
    `Python+C++ needs CPython 3.10 or newer, and none of these is one: ${tried.join(", ")}. ` +
      'Install one, or set "python" in launch.json to its path.',
  );
}
