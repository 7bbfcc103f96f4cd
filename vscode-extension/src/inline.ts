/** Finds the names whose values are shown at the ends of lines. They are looked up, never evaluated. */

export interface Name {
  text: string;
  line: number;
  column: number;
}

const STRING = String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`;
const PYTHON_PROSE = new RegExp(String.raw`"""[^]*?"""|'''[^]*?'''|#.*|${STRING}`, "g");
const NATIVE_PROSE = new RegExp(String.raw`/\*[^]*?\*/|//.*|^\s*#.*|${STRING}`, "gm");
const NAME = /(?<![\p{L}\d_.]|->|::)[\p{L}_][\p{L}\d_]*(?![\p{L}\d_(]|::)/gu;
const PYTHON_SCOPE = /^\s*(async\s+def|def|cp?def|class)\b.*[:(,]\s*$/;
const NATIVE_BLOCK = /^\s*([{})]|(if|else|for|while|do|switch|case|default|try|catch|loop|match|unsafe)\b|\w+:\s*$)/;

const indent = (line: string) => line.search(/\S/);

/** The line on which the function around `stopped` begins, going by indentation. */
function start(lines: string[], stopped: number, isPython: boolean): number | undefined {
  let depth = indent(lines[stopped] ?? "");
  for (let at = stopped - 1; at >= 0; at--) {
    const line = lines[at] as string;
    // A brace or a parenthesis that begins a line belongs to a heading further up, at the same depth.
    if (indent(line) < 0 || indent(line) >= depth || /^\s*[{)]/.test(line)) continue;
    if (isPython ? PYTHON_SCOPE.test(line) : !NATIVE_BLOCK.test(line)) return at;
    depth = indent(line);
  }
  return undefined;
}

/** The names in the stopped function, down to the stopped line. Lines count from 0. */
export function namesAbove(text: string, stopped: number, isPython: boolean): Name[] {
  const code = text.replace(isPython ? PYTHON_PROSE : NATIVE_PROSE, (prose) => prose.replace(/[^\n]/g, " "));
  const lines = code.split("\n");
  const heading = start(lines, stopped, isPython);
  const first = heading ?? (isPython ? 0 : stopped);
  const names: Name[] = [];
  let nestedDepth = Infinity;
  lines.slice(first, stopped + 1).forEach((content, offset) => {
    const line = first + offset;
    if (indent(content) < 0 || indent(content) > nestedDepth) return;
    // A function or class that is only defined here has variables of its own.
    nestedDepth = isPython && PYTHON_SCOPE.test(content) && line !== heading ? indent(content) : Infinity;
    if (nestedDepth !== Infinity) return;
    for (const match of content.matchAll(NAME)) {
      // A native variable that the stopped line declares holds garbage so far.
      const isNew = !isPython && line === stopped && !names.some((name) => name.text === match[0]);
      if (!isNew) names.push({ text: match[0], line, column: match.index });
    }
  });
  return names;
}
