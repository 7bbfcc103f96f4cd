/// <reference lib="dom" />
/** The script of the array viewer's page. The program's texts only ever become `textContent`. */

import { bands, channelAxis, firstPlane, lengthOf, offset, samples, sizeOf, toNumber, windowOf } from "./arrayWindows";
import type { Page, Plane, Range } from "./arrayWindows";

declare function acquireVsCodeApi(): { postMessage(message: unknown): void };

type Color = [number, number, number];

const TABLE_ROWS = 16;
const TABLE_COLUMNS = 12;
const MOST_MARKS = 200;
const PICTURE_PIXELS = 240;
const NAN: Color = [255, 0, 255];
const INFINITE: Color = [255, 60, 0];
// From the least to the greatest. It has neither of the two colors above.
const SCALE: Color[] = [[20, 30, 90], [30, 110, 160], [50, 175, 140], [245, 235, 90]];

const host = acquireVsCodeApi();
const waiting = new Map<number, (reply: { page?: Page; error?: string }) => void>();
let requests = 0;
let shape: number[] = [];
let plane: Plane = firstPlane(shape);
let isImage = false;
const corner = { row: 0, column: 0 };
// Each rises when its part is drawn anew, which ends the drawing that is under way.
const turns = { table: 0, picture: 0 };

function part<T extends HTMLElement>(selector: string): T {
  return document.querySelector(selector) as T;
}

function make<K extends keyof HTMLElementTagNameMap>(tag: K, properties: Partial<HTMLElementTagNameMap[K]> = {}, ...children: Node[]): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

function ask(window?: Range[], texts = false): Promise<Page> {
  const id = ++requests;
  host.postMessage({ id, window, texts });
  return new Promise((resolve, reject) => waiting.set(id, ({ page, error }) => (page ? resolve(page) : reject(new Error(error)))));
}

function say(status: string): void {
  part("#status").textContent = status;
  part("main").inert = Boolean(status);
}

function attempt(work: () => Promise<void>): void {
  work().catch((error: Error) => part("#status").textContent || say(error.message));
}

function heat(share: number): Color {
  const position = share * (SCALE.length - 1);
  const at = Math.min(Math.floor(position), SCALE.length - 2);
  const [from, to] = SCALE.slice(at, at + 2) as [Color, Color];
  return from.map((value, channel) => value + ((to[channel] ?? 0) - value) * (position - at)) as Color;
}

async function drawTable(): Promise<void> {
  const turn = ++turns.table;
  const span = (start: number, count: number) => ({ start, stop: start + count, step: 1 });
  const page = await ask(windowOf(plane, span(corner.row, TABLE_ROWS), span(corner.column, TABLE_COLUMNS)), true);
  if (turn !== turns.table) return;
  const indices = (axis: number) => [...Array(page.counts?.[axis] ?? 1).keys()];
  const heading = (axis: number, index: number) => make("th", { textContent: axis < 0 ? "" : `${index}` });
  const cell = (at: number) => {
    const number = toNumber(page.numbers?.[at]);
    const className = Number.isNaN(number) ? "nan" : Number.isFinite(number) ? "" : "infinite";
    return make("td", { textContent: page.texts?.[at] ?? "", className });
  };
  const columns = indices(plane.columns);
  part("table").replaceChildren(
    make("tr", {}, make("th"), ...columns.map((column) => heading(plane.columns, corner.column + column))),
    ...indices(plane.rows).map((row) =>
      make("tr", {}, heading(plane.rows, corner.row + row), ...columns.map((column) => cell(offset(page, plane, row, column)))),
    ),
  );
}

/** The samples of one plane, row by row. Undefined once another picture has been asked for. */
async function layer(from: Plane, rows: Range, columns: Range, turn: number): Promise<number[] | undefined> {
  const found: number[] = [];
  const width = lengthOf(columns);
  for (const band of bands(rows, width)) {
    const page = await ask(windowOf(from, band, columns));
    if (turn !== turns.picture) return undefined;
    for (let at = 0; at < lengthOf(band) * width; at++) {
      found.push(toNumber(page.numbers?.[offset(page, from, Math.floor(at / width), at % width)]));
    }
  }
  return found;
}

async function drawPicture(): Promise<void> {
  const turn = ++turns.picture;
  const [rows, columns] = [samples(sizeOf(shape, plane.rows)), samples(sizeOf(shape, plane.columns))];
  const [height, width, channels] = [lengthOf(rows), lengthOf(columns), isImage ? channelAxis(shape, plane) : -1];
  const layers: number[][] = [];
  part("figure").ariaBusy = "true";
  for (const channel of channels < 0 ? [0] : [0, 1, 2]) {
    const fixed = plane.fixed.map((at, axis) => (axis === channels ? channel : at));
    const found = await layer({ ...plane, fixed }, rows, columns, turn);
    if (!found) return;
    layers.push(found);
  }
  const finite = layers.flat().filter(Number.isFinite);
  const [low, high] = [finite.reduce((a, b) => Math.min(a, b), Infinity), finite.reduce((a, b) => Math.max(a, b), -Infinity)];
  const share = (value: number) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
  const image = new ImageData(width, height);
  const marks: HTMLElement[] = [];
  for (let at = 0; at < width * height; at++) {
    const values = layers.map((each) => each[at] ?? 0);
    const odd = values.some(Number.isNaN) ? NAN : values.every(Number.isFinite) ? undefined : INFINITE;
    const light = (channel: number) => 255 * share(values[channel % values.length] ?? 0);
    image.data.set([...(odd ?? (isImage ? [0, 1, 2].map(light) : heat(share(values[0] ?? 0)))), 255], 4 * at);
    if (odd && marks.length < MOST_MARKS) {
      // One pixel of a large picture could not be seen.
      const [row, column] = [Math.floor(at / width), at % width];
      const mark = make("button", { className: odd === NAN ? "mark nan" : "mark infinite" });
      mark.title = `[${row * rows.step}, ${column * columns.step}]`;
      mark.onclick = () => moveTo(row * rows.step, column * columns.step);
      Object.assign(mark.style, { top: `${(100 * (row + 0.5)) / height}%`, left: `${(100 * (column + 0.5)) / width}%` });
      marks.push(mark);
    }
  }
  const canvas = make("canvas", { width, height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  const scale = PICTURE_PIXELS / Math.max(width, height);
  Object.assign(canvas.style, { width: `${Math.max(width * scale, 24)}px`, height: `${Math.max(height * scale, 24)}px` });
  canvas.onclick = ({ offsetX, offsetY }) =>
    moveTo((offsetY / canvas.clientHeight) * rows.stop, (offsetX / canvas.clientWidth) * columns.stop);
  part("#picture").replaceChildren(canvas, ...marks);
  const range = finite.length ? `${+low.toPrecision(6)} (dark) to ${+high.toPrecision(6)} (light).` : "No finite element.";
  const sampled = rows.step * columns.step > 1 ? ` Sampled: 1 row in ${rows.step} and 1 column in ${columns.step}.` : "";
  part("figcaption").textContent = `${range} NaN is magenta, infinity orange.${sampled}`;
  part("figure").ariaBusy = "false";
}

function moveTo(row: number, column: number): void {
  const within = (at: number, axis: number) => Math.max(Math.min(Math.floor(at) || 0, sizeOf(shape, axis) - 1), 0);
  Object.assign(corner, { row: within(row, plane.rows), column: within(column, plane.columns) });
  drawPaging();
  attempt(drawTable);
}

function labelled(text: string, control: HTMLElement): HTMLElement {
  control.ariaLabel = text;
  return make("label", { textContent: `${text} ` }, control);
}

function indexInput(text: string, value: number, size: number, change: (value: number) => void): HTMLElement {
  const input = make("input", { type: "number", min: "0", max: `${size - 1}`, value: `${value}` });
  input.onchange = () => change(Math.max(Math.min(Math.floor(input.valueAsNumber) || 0, size - 1), 0));
  return labelled(text, input);
}

function choice(text: string, options: string[], chosen: number, change: (chosen: number) => void): HTMLElement {
  const select = make("select", {}, ...options.map((textContent) => make("option", { textContent })));
  select.selectedIndex = chosen;
  select.onchange = () => change(select.selectedIndex);
  return labelled(text, select);
}

function drawPaging(): void {
  const button = (textContent: string, title: string, down: number, right: number) =>
    make("button", { type: "button", textContent, title, onclick: () => moveTo(corner.row + down, corner.column + right) });
  part("#paging").replaceChildren(
    indexInput("First row", corner.row, sizeOf(shape, plane.rows), (row) => moveTo(row, corner.column)),
    indexInput("First column", corner.column, sizeOf(shape, plane.columns), (column) => moveTo(corner.row, column)),
    button("↑", "Previous rows", -TABLE_ROWS, 0),
    button("↓", "Next rows", TABLE_ROWS, 0),
    button("←", "Previous columns", 0, -TABLE_COLUMNS),
    button("→", "Next columns", 0, TABLE_COLUMNS),
  );
}

function draw(): void {
  const axes = shape.map((size, axis) => `axis ${axis} (${size})`);
  const change = (next: Partial<Plane>) => {
    plane = { ...plane, ...next };
    draw();
  };
  const slices = [...shape.keys()]
    .filter((axis) => axis !== plane.rows && axis !== plane.columns)
    .map((axis) =>
      indexInput(`Index on axis ${axis}`, plane.fixed[axis] ?? 0, sizeOf(shape, axis), (at) =>
        change({ fixed: plane.fixed.map((old, each) => (each === axis ? at : old)) }),
      ),
    );
  const { rows, columns } = plane;
  const planes = [
    choice("Rows", axes, rows, (axis) => change({ rows: axis, columns: axis === columns ? rows : columns })),
    choice("Columns", axes, columns, (axis) => change({ columns: axis, rows: axis === rows ? columns : rows })),
  ];
  const mode = choice("Picture", ["Heat map", "Image"], Number(isImage), (chosen) => {
    isImage = Boolean(chosen);
    change(isImage && channelAxis(shape) >= 0 ? { ...firstPlane(shape, channelAxis(shape)), fixed: plane.fixed } : {});
  });
  part("#controls").replaceChildren(...(shape.length > 1 ? planes : []), ...slices, mode);
  moveTo(corner.row, corner.column);
  attempt(drawPicture);
}

/** The axes and the place are kept from stop to stop, as far as the new shape allows. */
async function refresh(): Promise<void> {
  say("");
  const page = await ask();
  const fixed = page.shape.map((size, axis) => Math.min(plane.fixed[axis] ?? 0, size - 1));
  plane = page.shape.length === shape.length ? { ...plane, fixed } : firstPlane(page.shape);
  shape = page.shape;
  part("#line").textContent = page.line.replace(/ \[.*/s, "");
  if (shape.includes(0)) say("It has no elements.");
  else draw();
}

addEventListener("submit", (event) => event.preventDefault());
addEventListener("message", ({ data }) => {
  waiting.get(data.id)?.(data);
  waiting.delete(data.id);
  if (data.idle) {
    turns.picture++;
    say(data.idle);
  }
  if (data.refresh) attempt(refresh);
});
attempt(refresh);
