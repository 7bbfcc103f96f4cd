/** The processes that the user can attach to. */

import { readFile, readdir, readlink } from "node:fs/promises";
import { basename } from "node:path";

export interface Process {
  pid: number;
  name: string;
  command: string;
  isPython: boolean;
}

// These run Python too, but are nobody's program.
const DEBUGGER = /(^|-)(gdb|lldb)(-|$)/;
const SERVER = /( -m dap_proxy|\/bin\/dap-proxy|\/dist\/server|\/dap_proxy\/session\/\w+\.py)( |$)/;

async function describe(pid: number): Promise<Process[]> {
  try {
    // The link cannot be read for a kernel thread, or for a process that this user may not trace.
    const name = basename(await readlink(`/proc/${pid}/exe`));
    const command = (await readFile(`/proc/${pid}/cmdline`, "utf8")).replaceAll("\0", " ").trim();
    const hasPython = name.startsWith("python") || (await readFile(`/proc/${pid}/maps`, "utf8")).includes("/libpython3");
    const isPython = hasPython && !DEBUGGER.test(name) && !SERVER.test(command);
    return [{ pid, name, command, isPython }];
  } catch {
    return [];
  }
}

/** Those that run or embed Python come first, and among them the newest. */
export async function listProcesses(): Promise<Process[]> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).map(Number);
  const found = (await Promise.all(pids.map(describe))).flat();
  return found.sort((a, b) => Number(b.isPython) - Number(a.isPython) || b.pid - a.pid);
}
