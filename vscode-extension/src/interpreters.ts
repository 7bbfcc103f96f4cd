/** Finds an interpreter for the program, and one for the server. They need not be the same. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

const VENVS = [".venv", "venv", "env", ".conda"];
const VERSIONED = [15, 14, 13, 12, 11, 10].map((minor) => `python3.${minor}`);
const PROBE = `import sys, _ctypes
assert sys.implementation.name == "cpython" and sys.version_info >= (3, 10)
print(sys.executable)`;

/** These keep the user's packages and PYTHON* variables from the server, and leave them for the program. */
export const ISOLATED = ["-I", "-S"];

export function workspaceInterpreter(folder: string | undefined): string {
  const inVenvs = folder ? VENVS.map((name) => join(folder, name, "bin", "python")) : [];
  return inVenvs.find(existsSync) ?? "python3";
}

export function serverCandidates(programs: string[]): string[] {
  return [...new Set(["python3", ...programs, "/usr/bin/python3", ...VERSIONED])];
}

/** The real executable of the first that will do: a shim would change the environment that the program inherits. */
export async function serverInterpreter(candidates: string[], cwd?: string): Promise<string> {
  for (const candidate of candidates) {
    try {
      const { stdout } = await promisify(execFile)(candidate, [...ISOLATED, "-c", PROBE], { cwd, timeout: 10_000 });
      const executable = stdout.trim().split("\n").at(-1);
      if (executable) return executable;
    } catch {
      continue;
    }
  }
  throw new Error(
    `Python+C++ needs CPython 3.10 or newer, and none of these is one: ${candidates.join(", ")}. ` +
      'Install one, or set "python" in launch.json to its path.',
  );
}
