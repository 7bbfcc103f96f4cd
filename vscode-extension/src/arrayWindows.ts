/** Which elements the array viewer asks for. Axes are numbered as the array has them. */

export interface Range {
  start: number;
  stop: number;
  step: number;
}

/** The reply to the server's `arrayPage` request. NaN and the infinities come as texts. */
export interface Page {
  line: string;
  dtype: string;
  shape: number[];
  counts?: number[];
  numbers?: (number | string | null)[];
  texts?: string[];
}

/** Two axes that are shown, and an index on each of the others. An axis is -1 if the array has too few. */
export interface Plane {
  rows: number;
  columns: number;
  fixed: number[];
}

// A picture has every element up to this size, and samples a larger array at half of it.
const FULL_SIZE = 1024;
const MOST_IN_BAND = 1 << 17;

export function sizeOf(shape: number[], axis: number): number {
  return shape[axis] ?? 1;
}

/** The axis of an image's colors: the last one or, as PyTorch has it, the third from last. */
export function channelAxis(shape: number[], plane?: Plane): number {
  const candidates = shape.length < 3 ? [] : [shape.length - 1, shape.length - 3];
  const isFree = (axis: number) => axis !== plane?.rows && axis !== plane?.columns;
  return candidates.find((axis) => isFree(axis) && [3, 4].includes(sizeOf(shape, axis))) ?? -1;
}

export function firstPlane(shape: number[], without = -1): Plane {
  const [rows = -1, columns = -1] = [...shape.keys()].filter((axis) => axis !== without).slice(-2);
  return { rows, columns, fixed: shape.map(() => 0) };
}

export function windowOf(plane: Plane, rows: Range, columns: Range): Range[] {
  return plane.fixed.map((at, axis) =>
    axis === plane.rows ? rows : axis === plane.columns ? columns : { start: at, stop: at + 1, step: 1 },
  );
}

/** Where a row and a column of a page are in its flat lists. */
export function offset(page: Page, plane: Plane, row: number, column: number): number {
  const count = (axis: number) => page.counts?.[axis] ?? 1;
  return plane.rows < plane.columns ? row * count(plane.columns) + column : column * count(plane.rows) + row;
}

/** The samples of a picture along an axis. */
export function samples(size: number): Range {
  return { start: 0, stop: size, step: size <= FULL_SIZE ? 1 : Math.ceil((2 * size) / FULL_SIZE) };
}

export function lengthOf(range: Range): number {
  return Math.max(Math.ceil((range.stop - range.start) / range.step), 0);
}

/** Cuts a picture's rows into requests that each come quickly. */
export function bands(rows: Range, width: number): Range[] {
  const height = Math.max(Math.floor(MOST_IN_BAND / Math.max(width, 1)), 1) * rows.step;
  return Array.from({ length: Math.ceil(rows.stop / height) }, (_, at) => ({
    start: at * height,
    stop: Math.min((at + 1) * height, rows.stop),
    step: rows.step,
  }));
}

export function toNumber(element: number | string | null | undefined): number {
  return element === "inf" ? Infinity : element === "-inf" ? -Infinity : element === "nan" ? NaN : Number(element ?? 0);
}
