import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { CURRENT_FILE, withDefaults, withLastPythonFile, withPurpose } from "../src/configuration";
import { serverCandidates, serverInterpreter } from "../src/interpreters";
import { listProcesses } from "../src/processes";
import { isTestLaunch, takeOver } from "../src/testing";

const WORKSPACE = { folder: "/w", envFile: "/w/.env", selectedInterpreter: async () => "/selected/python" };

test("a launch gets the workspace and its interpreter", async () => {
  assert.deepEqual(await withDefaults(CURRENT_FILE, WORKSPACE), {
    ...CURRENT_FILE,
    workspaceFolder: "/w",
    cwd: "/w",
    envFile: "/w/.env",
    python: "/selected/python",
    internalConsoleOptions: "neverOpen",
  });
});

test("what the user wrote stays", async () => {
  for (const keys of [{ python: "/mine" }, { pythonPath: "/mine" }, { executable: "/host" }]) {
    const entry = { request: "launch", cwd: "/elsewhere", envFile: "", ...keys };
    assert.deepEqual(await withDefaults(entry, WORKSPACE), { ...entry, workspaceFolder: "/w" });
  }
});

test("a child's configuration passes untouched", async () => {
  const entry = { request: "attach", processId: 7, __parent: "door" };
  assert.deepEqual(await withDefaults({ ...entry }, WORKSPACE), entry);
});

test("with nothing selected, the server is left to find the interpreter", async () => {
  const entry = { request: "launch", python: "${command:python.interpreterPath}" };
  const found = await withDefaults(entry, { folder: "/w", selectedInterpreter: async () => undefined });
  assert.deepEqual(found, { request: "launch", cwd: "/w", workspaceFolder: "/w" });
});

test("the last Python file stands in for the script and for pytest's file only", () => {
  assert.equal(withLastPythonFile(CURRENT_FILE, "/w/a.py").program, "/w/a.py");
  assert.deepEqual(withLastPythonFile({ module: "pytest", args: ["-x", "${file}"] }, "/w/a.py").args, ["-x", "/w/a.py"]);
  const linter = { program: "lint.py", args: ["${file}"] };
  assert.deepEqual(withLastPythonFile(linter, undefined), linter);
  assert.throws(() => withLastPythonFile(CURRENT_FILE, undefined), /Open the Python file/);
});

test("the Test Explorer's launch keeps its program, its pipe and its marker", () => {
  const env = { TEST_RUN_PIPE: "/pipe", PYTHONPATH: "/theirs", HOME: "/home" };
  const what = { program: "/runner.py", args: ["a::b"], cwd: "/w", python: "/p", __marker: "7" };
  const launch = { type: "debugpy", ...what, env, rules: [{ path: "/ext", include: false }], redirectOutput: true };
  const how = { name: "Tests", type: "python-cpp", request: "launch", justMyCode: false };
  const entry = { ...how, module: "pytest", purpose: ["debug-test"], env: { PYTHONPATH: "/ours" } };

  assert.ok(isTestLaunch(launch) && !isTestLaunch({ ...launch, env: {} }));
  assert.equal(withPurpose([null, { ...entry, type: "debugpy" }, how, entry], "debug-test"), entry);
  assert.deepEqual(takeOver(launch, entry, { HOME: "/home" }), {
    ...what,
    ...how,
    env: { TEST_RUN_PIPE: "/pipe", PYTHONPATH: "/ours:/theirs" },
    rules: launch.rules,
  });
});

test("the server's last resort is an interpreter in the workspace", (context) => {
  const folder = mkdtempSync(join(tmpdir(), "workspace-"));
  context.after(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "venv/bin"), { recursive: true });
  writeFileSync(join(folder, "venv/bin/python"), "");
  const candidates = [...serverCandidates(["/mine"], folder)];
  assert.deepEqual([...candidates.slice(0, 2), candidates.at(-1)], ["python3", "/mine", join(folder, "venv/bin/python")]);
});

test("the server takes the first interpreter that will do", async () => {
  assert.match(await serverInterpreter(["/missing", "false", "true", "python3"]), /^\/.*python/);
  await assert.rejects(serverInterpreter(["/missing"]), /CPython 3\.10 or newer.*\/missing.*Install one/);
});

test("the picker lists Python processes first", async (context) => {
  const child = spawn("python3", ["-uc", "print(); input()"]);
  context.after(() => child.kill());
  await once(child.stdout, "data");
  const found = await listProcesses();
  const at = found.findIndex((each) => each.pid === child.pid);
  assert.match(found[at]?.command ?? "", /-uc print\(\); input\(\)$/);
  assert.ok(at < found.findIndex((each) => each.pid === process.pid));
});

test("the picker does not take gdb for a Python program", async (context) => {
  const gdb = spawn("gdb", ["--nx", "--quiet"]);
  context.after(() => gdb.kill());
  await once(gdb.stdout, "data");
  assert.equal((await listProcesses()).find((each) => each.pid === gdb.pid)?.isPython, false);
});
