import assert from "node:assert/strict";
import { test } from "node:test";

import { parse } from "jsonc-parser";

import type { Entry } from "../src/configuration";
import { conversions, withEntry } from "../src/convert";

const file = (...configurations: unknown[]) => JSON.stringify({ configurations }, null, 2);

function only(...entries: Entry[]) {
  const [found, ...others] = conversions(file(...entries));
  assert.ok(found);
  assert.deepEqual(others, []);
  return found;
}

const PYTHON = { name: "Python: Current File", type: "debugpy", request: "launch", program: "${file}" };
const OURS = { ...PYTHON, name: "Python+C++: Current File", type: "python-cpp", console: "integratedTerminal" };
const SETUP = [{ description: "Pretty-printing", text: "-enable-pretty-printing", ignoreFailures: true }];
const CPPDBG = {
  name: "(gdb) Attach",
  type: "cppdbg",
  request: "attach",
  program: "/opt/conda/envs/ml/bin/python3.11",
  processId: "${command:pickProcess}",
  MIMode: "gdb",
  setupCommands: SETUP,
};
const LLDB = { name: "Attach", type: "lldb", request: "attach", pid: "${command:pickMyProcess}" };

for (const type of ["python", "debugpy"]) {
  test(`${type} beside cppdbg`, () => {
    const keys = { args: ["-v"], env: { A: "1" }, justMyCode: false, preLaunchTask: "build" };
    const { entry, dropped } = only({ ...PYTHON, type, ...keys, django: true }, CPPDBG);
    assert.deepEqual(entry, { ...OURS, ...keys, python: CPPDBG.program, MIMode: "gdb", setupCommands: SETUP });
    assert.deepEqual(dropped, ["django"]);
  });

  test(`${type} beside CodeLLDB`, () => {
    assert.deepEqual(only({ ...PYTHON, type }, LLDB), { from: [PYTHON.name, "Attach"], entry: OURS, dropped: [] });
  });
}

test("the interpreter stays the one that the program ran on", () => {
  for (const program of ["/usr/bin/python3", "${command:python.interpreterPath}", "${workspaceFolder}/lib.so"]) {
    assert.equal(only(PYTHON, { ...CPPDBG, program }).entry.python, undefined);
  }
  assert.equal(only({ ...PYTHON, pythonPath: "/a/python" }, CPPDBG).entry.python, "/a/python");
  assert.equal(only({ ...PYTHON, python: "${command:python.interpreterPath}" }).entry.python, undefined);
});

test("CodeLLDB's commands and source map", () => {
  const keys = { initCommands: ["log list"], sourceMap: { "/build": "/src", "/hidden": null }, expressions: "native" };
  const { entry, dropped } = only(PYTHON, { ...LLDB, ...keys });
  const native = { MIMode: "lldb", setupCommands: [{ text: "log list" }], sourceFileMap: { "/build": "/src" } };
  assert.deepEqual([entry, dropped], [{ ...OURS, ...native }, ["expressions"]]);
});

test("keys under linux count", () => {
  assert.equal(only(PYTHON, { ...CPPDBG, linux: { miDebuggerPath: "/a/gdb" } }).entry.miDebuggerPath, "/a/gdb");
});

test("a Python attach stays one", () => {
  const { entry } = only({ name: "Join", type: "python", request: "attach", port: 5678 }, LLDB);
  assert.deepEqual(entry, { name: "Python+C++: Join", type: "python-cpp", request: "attach", connect: { port: 5678 } });
});

test("pythoncpp, by names, by defaults and whole", () => {
  const both = { name: "Current File", type: "pythoncpp", request: "launch" };
  const named = { ...both, pythonLaunchName: PYTHON.name, cppAttachName: CPPDBG.name };
  const expected = only(PYTHON, CPPDBG).entry;
  assert.deepEqual(conversions(file(CPPDBG, PYTHON, named))[0]?.entry, expected);
  assert.deepEqual(only({ ...both, entirePythonConfig: PYTHON, entireCppConfig: CPPDBG }).entry, expected);
  assert.deepEqual(only({ ...both, pythonConfig: "default", cppConfig: "default (gdb) Attach" }).entry, OURS);
  assert.deepEqual(conversions(file(named)), []);
});

test("each pair is offered, and a native launch is not", () => {
  const found = conversions(file(PYTHON, CPPDBG, LLDB, { ...CPPDBG, request: "launch" }, null));
  assert.deepEqual(found.map((each) => each.from[1]), [CPPDBG.name, LLDB.name]);
});

test("the file keeps its comments, and names stay distinct", () => {
  const text = `{\n\t// Mine.\n\t"configurations": [\n\t\t${JSON.stringify(PYTHON)},\n\t],\n}`;
  const after = withEntry(withEntry(text, OURS), OURS);
  assert.match(after, /\t\/\/ Mine\./);
  assert.deepEqual(parse(after).configurations, [PYTHON, OURS, { ...OURS, name: `${OURS.name} (2)` }]);
});

test("every comment stays beside what it was beside", () => {
  const first = `{"name": "a"}`;
  const wrap = (list: string) => `{\n  "configurations": [${list}\n  ]\n}`;
  const added = `\n    {\n      "name": "b"\n    }`;
  for (const [before, after] of [
    [`\n    ${first} // One, two.\n    // {"name": "off"}`, `\n    ${first}, // One, two.\n    // {"name": "off"}`],
    [`\n    ${first} /* Why */,`, `\n    ${first} /* Why */,`],
    [` // None yet.`, ` // None yet.`],
  ] as const) {
    assert.equal(withEntry(wrap(before), { name: "b" }), wrap(after + added));
  }
});

test("a broken file is refused with its line", () => {
  assert.throws(() => conversions('{\n"configurations": [\n{"a" 1}]}'), /line 3/);
});
