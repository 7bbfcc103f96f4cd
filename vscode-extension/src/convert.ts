/** Turns the entries of a two-debugger set-up in launch.json into one of ours. */

import { type Node, type ParseError, findNodeAtLocation, parse, parseTree, stripComments } from "jsonc-parser";

import { CURRENT_FILE, type Entry, PYTHON_TYPES, TYPE, isEntry, keysFor } from "./configuration";

export interface Conversion {
  /** The names of the entries that it comes from. */
  from: string[];
  entry: Entry;
  /** Keys that have no counterpart here. */
  dropped: string[];
}

const NATIVE_TYPES = ["cppdbg", "lldb"];
const VS_CODES_OWN = ["preLaunchTask", "postDebugTask", "presentation", "internalConsoleOptions", "serverReadyAction"];
const FROM_CPPDBG = ["MIMode", "miDebuggerPath", "setupCommands", "sourceFileMap", "additionalSOLibSearchPath", "debuginfod"];
const LLDB_COMMANDS = ["initCommands", "preRunCommands"];
const IDENTITY = ["name", "type", "request", "linux", "osx", "windows"];
const SELECTED_INTERPRETER = /^\$\{(command:python\.interpreterPath|config:python\.\w+)\}$/;
// A venv's interpreter is a link to one of these, so a native entry may name it while the program runs in the venv.
const SYSTEM_INTERPRETER = /^(\/usr(\/local)?)?\/bin\//;

function onLinux(entry: Entry): Entry {
  return { ...entry, ...(isEntry(entry.linux) ? entry.linux : {}) };
}

function pick(entry: Entry, keys: string[]): Entry {
  return Object.fromEntries(Object.entries(entry).filter(([key]) => keys.includes(key)));
}

function without(entry: Entry, keys: string[]): string[] {
  return Object.keys(entry).filter((key) => !keys.includes(key) && !IDENTITY.includes(key));
}

function fromPython(entry: Entry): [Entry, string[]] {
  const request = entry.request === "attach" ? "attach" : "launch";
  const keys = [...keysFor(request), ...VS_CODES_OWN].filter((key) => key !== "host" && key !== "port");
  const kept: Entry = { request, ...pick(entry, keys) };
  if (request === "launch") {
    kept.console ??= "integratedTerminal";
    kept.python ??= entry.pythonPath;
    if (SELECTED_INTERPRETER.test(String(kept.python))) delete kept.python;
  } else if (entry.port) {
    kept.connect ??= pick(entry, ["host", "port"]);
  }
  return [kept, without(entry, [...keys, "pythonPath", "host", "port"])];
}

function fromNative(entry: Entry): [Entry, string[]] {
  const kept = pick(entry, FROM_CPPDBG);
  if (isEntry(entry.sourceMap)) {
    kept.sourceFileMap = Object.fromEntries(Object.entries(entry.sourceMap).filter(([, to]) => to));
  }
  // CodeLLDB brings its own lldb, so ask for lldb only when there are commands that need it.
  const commands = LLDB_COMMANDS.flatMap((key) => entry[key] ?? []);
  if (commands.length) Object.assign(kept, { MIMode: "lldb", setupCommands: commands.map((text) => ({ text })) });
  return [kept, without(entry, [...FROM_CPPDBG, ...LLDB_COMMANDS, "sourceMap", "program", "processId", "pid"])];
}

function namedInterpreter(native: Entry): string | undefined {
  const program = String(native.program);
  return /\/python[\d.]*$/.test(program) && !SYSTEM_INTERPRETER.test(program) ? program : undefined;
}

function merge(from: Entry[], python: Entry, native: Entry = {}): Conversion {
  const [pythonKeys, pythonDropped] = fromPython(onLinux(python));
  const [nativeKeys, nativeDropped] = fromNative(onLinux(native));
  if (pythonKeys.request === "launch") pythonKeys.python ??= namedInterpreter(onLinux(native));
  const names = from.map((entry) => String(entry.name));
  const title = names[0]?.replace(/^Python( Debugger)?: */, "");
  const entry = { name: `Python+C++: ${title}`, type: TYPE, ...pythonKeys, ...nativeKeys };
  return { from: names, entry: JSON.parse(JSON.stringify(entry)), dropped: [...pythonDropped, ...nativeDropped] };
}

function fromPythonCpp(entry: Entry, all: Entry[]): Conversion[] {
  const part = (whole: unknown, name: unknown) =>
    isEntry(whole) ? whole : all.find((other) => name !== undefined && other.name === name);
  const isDefault = entry.pythonConfig === "default";
  const python = isDefault ? CURRENT_FILE : part(entry.entirePythonConfig, entry.pythonLaunchName);
  const native = part(entry.entireCppConfig, entry.cppAttachName);
  return python ? [merge([entry], { ...python, ...pick(entry, VS_CODES_OWN) }, native)] : [];
}

function entriesOf(text: string): Entry[] {
  const errors: ParseError[] = [];
  const file: unknown = parse(text, errors, { allowTrailingComma: true });
  if (errors[0]) {
    const line = text.slice(0, errors[0].offset).split("\n").length;
    throw new Error(`launch.json has a syntax error on line ${line}. Correct it first.`);
  }
  return isEntry(file) && Array.isArray(file.configurations) ? file.configurations.filter(isEntry) : [];
}

/** Every way to make one of our entries from this launch.json. */
export function conversions(text: string): Conversion[] {
  const all = entriesOf(text);
  const natives = all.filter((entry) => NATIVE_TYPES.includes(String(entry.type)) && entry.request === "attach");
  const paired = (python: Entry) =>
    natives.length ? natives.map((native) => merge([python, native], python, native)) : [merge([python], python)];
  return [
    ...all.filter((entry) => entry.type === "pythoncpp").flatMap((entry) => fromPythonCpp(entry, all)),
    ...all.filter((entry) => PYTHON_TYPES.includes(String(entry.type))).flatMap(paired),
  ];
}

/** The text with the entry added under a name of its own. Comments and the other entries stay. */
export function withEntry(text: string, entry: Entry): string {
  const taken = entriesOf(text).map((other) => other.name);
  let name = entry.name;
  for (let count = 2; taken.includes(name); count++) name = `${entry.name} (${count})`;
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "    ";
  const list = findNodeAtLocation(parseTree(text) as Node, ["configurations"]);
  if (list?.type !== "array") throw new Error('launch.json has no list of "configurations". Add an empty one first.');
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const added = `\n${JSON.stringify({ ...entry, name }, null, indent)}`.replaceAll("\n", newline + indent + indent);

  // Text is only inserted: a comma straight after the last entry, and the new one after the last comment.
  const close = list.offset + list.length - 1;
  const last = list.children?.at(-1);
  const end = last ? last.offset + last.length : list.offset + 1;
  const between = text.slice(end, close);
  const comma = last && !stripComments(between).includes(",") ? "," : "";
  return text.slice(0, end) + comma + between.trimEnd() + added + newline + indent + text.slice(close);
}
