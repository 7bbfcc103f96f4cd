import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { CURRENT_FILE, withDefaults } from "../src/configuration";
import { serverInterpreter, workspaceInterpreter } from "../src/interpreters";
import { listProcesses } from "../src/processes";

const selected = async () => "/selected/python";

test("a launch gets the workspace and its interpreter", async () => {
  assert.deepEqual(await withDefaults(CURRENT_FILE, "/w", selected), {
    ...CURRENT_FILE,
    workspaceFolder: "/w",
    cwd: "/w",
    python: "/selected/python",
    internalConsoleOptions: "neverOpen",
  });
});

test("what the user wrote stays", async () => {
  for (const keys of [{ python: "/mine" }, { pythonPath: "/mine" }, { executable: "/host" }]) {
    const entry = { request: "launch", cwd: "/elsewhere", ...keys };
    assert.deepEqual(await withDefaults(entry, "/w", selected), { ...entry, workspaceFolder: "/w" });
  }
});

test("a child's configuration passes untouched", async () => {
  const entry = { request: "attach", processId: 7, __parent: "door" };
  assert.deepEqual(await withDefaults({ ...entry }, "/w", selected), entry);
});

test("the workspace's venv comes before python3", (context) => {
  const folder = mkdtempSync(join(tmpdir(), "workspace-"));
  context.after(() => rmSync(folder, { recursive: true }));
  assert.equal(workspaceInterpreter(folder), "python3");
  mkdirSync(join(folder, "venv/bin"), { recursive: true });
  writeFileSync(join(folder, "venv/bin/python"), "");
  assert.equal(workspaceInterpreter(folder), join(folder, "venv/bin/python"));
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
