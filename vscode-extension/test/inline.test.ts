import assert from "node:assert/strict";
import { test } from "node:test";

import { namesAbove } from "../src/inline";

/** The lines on which `x` gets a value, when the program has stopped on the line that says STOP. */
function linesOfX(isPython: boolean, ...lines: string[]): number[] {
  const stopped = lines.findIndex((line) => line.includes("STOP"));
  return namesAbove(lines.join("\n"), stopped, isPython).filter((name) => name.text === "x").map((name) => name.line);
}

test("Python: only the stopped function, without prose, members or inner functions", () => {
  const inner = ["    def inner(x):", "        return x"];
  const body = ['    """x', '    x"""', "    y.x = 'x'  # x", ...inner, "    if x:", "        STOP(x)", "    return x"];
  assert.deepEqual(linesOfX(true, "x = 0", "def f(", "    x,", "):", ...body), [2, 9, 10]);
});

test("Python: the module's own lines", () => {
  assert.deepEqual(linesOfX(true, "def f(x):", "    return x", "x = 1", "for y in z:", "    STOP(x)"), [2, 4]);
});

test("C++: the stopped function, wherever its braces are", () => {
  const before = ["int g(int x) {", "  return x;", "}"];
  const body = ["  p->x = n::x; // x", "  for (;;) {", "    STOP(x);"];
  assert.deepEqual(linesOfX(false, ...before, "int f(int x) {", ...body), [3, 6]);
  assert.deepEqual(linesOfX(false, ...before, "int f(int x)", "{", ...body), [3, 7]);
});

test("C++: a variable that is not yet initialised is left out", () => {
  assert.deepEqual(linesOfX(false, "int f() {", "  int x = STOP;"), []);
});
