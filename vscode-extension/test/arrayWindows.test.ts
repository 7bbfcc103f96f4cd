import assert from "node:assert/strict";
import { test } from "node:test";

import { bands, channelAxis, firstPlane, lengthOf, offset, samples, windowOf } from "../src/arrayWindows";

test("the last two axes are shown first, and an image's channels are left out", () => {
  assert.deepEqual(firstPlane([2, 5, 6]), { rows: 1, columns: 2, fixed: [0, 0, 0] });
  assert.deepEqual(firstPlane([7]), { rows: 0, columns: -1, fixed: [0] });
  assert.deepEqual([[8, 9, 3], [2, 3, 8, 9], [3, 3]].map((shape) => channelAxis(shape)), [2, 1, -1]);
  assert.deepEqual(firstPlane([8, 9, 3], 2), { rows: 0, columns: 1, fixed: [0, 0, 0] });
});

test("a page is read in the array's order, whichever axis has the rows", () => {
  const plane = { rows: 2, columns: 0, fixed: [0, 4, 0] };
  const [rows, columns] = [{ start: 0, stop: 3, step: 1 }, { start: 1, stop: 3, step: 1 }];
  assert.deepEqual(windowOf(plane, rows, columns), [columns, { start: 4, stop: 5, step: 1 }, rows]);
  assert.equal(offset({ line: "", dtype: "", shape: [], counts: [2, 1, 3] }, plane, 2, 1), 5);
});

test("the bands of a picture cover its samples once", () => {
  for (const size of [1, 1000, 1025, 16384, 2 ** 28]) {
    const rows = samples(size);
    assert.ok(lengthOf(rows) <= 1024);
    assert.equal(bands(rows, 1000).map(lengthOf).reduce((a, b) => a + b), lengthOf(rows));
  }
});
