"""Runs inside gdb, on its own Python: values as `native.records.Value` has them."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

import gdb

from . import address_index

_Child = tuple[str, Any, "str | None"]
_AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
_REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
_PREVIEW_ITEMS, _PREVIEW_TEXT, _MOST_TEXT, _MOST_COUNTED = 10, 200, 4000, 1000
_PREVIEW_DEPTH = 3
_PRINTER_FOLDERS = ("/usr/share/gcc/python", "/usr/share/gcc-*/python", sys.prefix + "/share/gcc-*/python")
_numbers = itertools.count(1)
_open: dict[int, tuple[gdb.Value, str | None]] = {}


def as_c() -> Any:
    """For expressions of our own, which a Rust frame would read differently."""
    return gdb.with_parameter("language", "c")


def _as_cpp() -> Any:
    """A C++ value may be looked at from the interpreter's frames, where gdb would take its types for C."""
    is_c = re.search(r'\b(c|asm|minimal)\\?"', gdb.execute("show language", to_string=True) or "")
    return gdb.with_parameter("language", "c++") if is_c else contextlib.nullcontext()


@functools.lru_cache(maxsize=None)  # noqa: UP033
def load_printers() -> None:
    """Auto-loading is off, since it would also run scripts that come with the workspace's libraries."""
    for folder in (folder for pattern in _PRINTER_FOLDERS for folder in glob.glob(pattern + "/libstdcxx")):
        sys.path.append(folder[: -len("/libstdcxx")])
        try:
            __import__("libstdcxx.v6").v6.register_libstdcxx_printers(None)
        finally:
            sys.path.pop()
        return


def forget() -> None:
    _open.clear()


def variables(frame: gdb.Frame) -> list[tuple[str, Any]]:
    """Arguments first. Leaves out a variable whose declaration is yet to come, since it holds garbage."""
    try:
        block: gdb.Block | None = frame.block()
    except RuntimeError:
        return []
    line = frame.find_sal().line
    found: dict[str, gdb.Symbol] = {}
    while block is not None:
        for symbol in block:
            if symbol.is_argument or (symbol.is_variable and symbol.line <= line):
                found.setdefault(symbol.name, symbol)
        block = None if block.function else block.superblock
    symbols = sorted(
        found.values(), key=lambda each: (not each.is_argument, not each.is_argument and each.line)
    )
    hidden = re.compile(r"__for_|__(range|begin|end)\d*$|__(PRETTY_FUNCTION|FUNCTION|func|in_chrg)_*$")
    return [
        (each.name, _guarded(each.value, frame))
        for each in symbols
        if each.name and not hidden.match(each.name)
    ]


def _guarded(read: Any, *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except Exception as error:
        return f"<{error}>"


def _kind(value: gdb.Value) -> gdb.Type:
    return value.type.strip_typedefs().unqualified()


def _is_text(kind: gdb.Type) -> bool:
    if kind.code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY):
        return False
    return str(kind.target().unqualified()) in ("char", "wchar_t", "char8_t", "char16_t", "char32_t")


def _most_derived(value: gdb.Value) -> gdb.Value:
    if _kind(value).code in _REFERENCES:
        value = value.referenced_value()
        if _kind(value).code == gdb.TYPE_CODE_STRUCT and value.address is not None:
            return _most_derived(value.address).dereference()
    if _kind(value).code == gdb.TYPE_CODE_PTR and int(value):
        whole: gdb.Value | None = address_index.most_derived(value)
        if whole is not None:
            return whole
        try:
            if value.dynamic_type != value.type:
                # gdb's own dynamic_cast to the most derived type gives a wrong address.
                words = gdb.lookup_type("long").pointer()
                to_top = int(value.reinterpret_cast(words.pointer()).dereference()[-2])
                return gdb.Value(int(value) + to_top).cast(value.dynamic_type)
        except gdb.error:
            pass
    return value


def value_at(code: int, name: str, address: int) -> gdb.Value | None:
    """The object at an address, as its dynamic type. `code` is in the library that describes the type."""
    path = gdb.solib_name(code) or gdb.selected_inferior().progspace.filename
    with gdb.with_parameter("language", "c++"):
        for objfile in (each for each in gdb.objfiles() if path in (each.username, each.filename)):
            for find, domain in itertools.product(
                (objfile.lookup_global_symbol, objfile.lookup_static_symbol),
                (gdb.SYMBOL_STRUCT_DOMAIN, gdb.SYMBOL_VAR_DOMAIN),
            ):
                symbol = find(name, domain)
                if symbol and symbol.addr_class == gdb.SYMBOL_LOC_TYPEDEF and _is_struct(symbol.type):
                    assert symbol.type is not None
                    return _most_derived(gdb.Value(address).cast(symbol.type.pointer())).dereference()
    return None


def pointed_types(function: int) -> Iterator[tuple[str, int]]:
    block = gdb.block_for_pc(function)
    while block is not None and block.superblock is not None and not block.superblock.is_static:
        block = block.superblock
    for symbol in block or ():
        kind = symbol.type
        if kind is not None and kind.code == gdb.TYPE_CODE_PTR and _is_struct(kind.target()):
            yield kind.target().name or "", kind.target().sizeof


def _is_struct(kind: gdb.Type | None) -> bool:
    return kind is not None and kind.strip_typedefs().code == gdb.TYPE_CODE_STRUCT and kind.sizeof > 0


def _layout(named: gdb.Type) -> list[str]:
    names = []
    while (kind := named.strip_typedefs()).code == gdb.TYPE_CODE_STRUCT:
        names.append(kind.tag or named.name or "")
        first = [each.type for each in kind.fields() if getattr(each, "bitpos", None) == 0]
        sized = [each for each in first if each is not None and each.sizeof > 1]
        if not sized:
            break
        named = sized[0]
    return names


def _length(value: gdb.Value, printer: Any) -> int | None:
    kind = _kind(value)
    if printer is None:
        return kind.range()[1] - kind.range()[0] + 1 if kind.code == gdb.TYPE_CODE_ARRAY else None
    if (kind.tag or "").startswith("std::__cxx11::list<"):
        return int(value["_M_impl"]["_M_node"]["_M_size"])
    summary = printer.to_string() if hasattr(printer, "to_string") else None
    stated = re.search(r"(?:of length|with) (\d+)", summary) if isinstance(summary, str) else None
    if stated:
        return int(stated[1])
    if not re.match(r"std::(\w+::)?(list|forward_list|span)<", kind.tag or ""):
        return None
    return sum(1 for _ in itertools.islice(printer.children(), _MOST_COUNTED))


def _format(value: gdb.Value, elements: int, hexadecimal: bool) -> str:
    is_number = _kind(value).code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM)
    style: Any = {"format": "x"} if hexadecimal and is_number else {}
    return value.format_string(max_elements=elements, max_depth=_PREVIEW_DEPTH, repeat_threshold=0, **style)


def describe(name: str, value: Any, expression: str | None, hexadecimal: bool) -> dict[str, Any]:
    if not isinstance(value, gdb.Value):
        return {"name": name, "text": str(value)}
    load_printers()
    with _as_cpp():
        return _record(name, value, expression, hexadecimal)


def _record(name: str, value: gdb.Value, expression: str | None, hexadecimal: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"name": name, "type": str(value.type), "expression": expression}
    try:
        if value.is_optimized_out and _kind(value).code not in _AGGREGATES:
            return {**record, "text": "<optimized out>"}
        _fill(record, _most_derived(value), hexadecimal)
    except Exception as error:
        record["text"] = f"<{error}>"
    return record


def _undescribed_string(value: gdb.Value) -> str | None:
    """Clang leaves parts of std::string to libstdc++'s own debug information, which is rarely installed."""
    kind = _kind(value)
    if not (kind.tag or "").startswith("std::__cxx11::basic_string<char,") or len(_layout(kind)) > 1:
        return None
    if value.address is None:
        return None
    words = gdb.Value(int(value.address)).cast(gdb.lookup_type("long").pointer())
    data, length = int(words[0]), int(words[1]) % 2**64
    content = bytes(gdb.selected_inferior().read_memory(data, min(length, _MOST_TEXT + 1))) if length else b""
    return content.decode(errors="replace")


def _make_open(record: dict[str, Any], value: gdb.Value, printer: Any) -> None:
    record["reference"] = next(_numbers)
    _open[record["reference"]] = value, record["expression"]
    record["length"] = _length(value, printer)


def _fill(record: dict[str, Any], value: gdb.Value, hexadecimal: bool) -> None:
    if (string := _undescribed_string(value)) is not None:
        is_whole = len(string.encode()) <= _MOST_TEXT
        record["text"] = json.dumps(string[:_MOST_TEXT], ensure_ascii=False) + ("" if is_whole else "...")
        record["plain"] = string if is_whole else None
        return
    kind, printer = _kind(value), gdb.default_visualizer(value)
    record.update(size=kind.sizeof, address=None if value.address is None else int(value.address))
    target = kind
    if kind.code == gdb.TYPE_CODE_PTR:
        record.update(pointer=int(value), type=str(value.type))
        target = kind.target().strip_typedefs()
    record["layout"] = _layout(kind.target() if kind.code == gdb.TYPE_CODE_PTR else value.type)
    if _is_text(kind) or (printer is not None and getattr(printer, "display_hint", str)() == "string"):
        record["text"] = re.sub(r"^0x\w+ (?=\w?\")", "", _format(value, _MOST_TEXT, False))
        if record["text"].endswith('"'):
            text: Any = printer.to_string() if printer else value
            length = getattr(text, "length", -1)
            text = text.value() if hasattr(text, "encoding") else text
            record["plain"] = text if isinstance(text, str) else text.string(errors="replace", length=length)
        if kind.code == gdb.TYPE_CODE_ARRAY:
            # It may be a buffer, with more after a NUL.
            _make_open(record, value, None)
        return
    if printer is not None:
        expands = hasattr(printer, "children")
    elif kind.code == gdb.TYPE_CODE_PTR:
        expands = bool(int(value)) and target.code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC)
    else:
        expands = kind.code in (*_AGGREGATES, gdb.TYPE_CODE_ARRAY)
    if expands:
        _make_open(record, value, printer)
    elif kind.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL):
        number = int(value) if kind.sizeof <= 8 else int(value.format_string(format="d"))
        record["plain"] = bool(number) if kind.code == gdb.TYPE_CODE_BOOL else number
    elif kind.code == gdb.TYPE_CODE_FLT:
        record["plain"] = float(value)
    if kind.code == gdb.TYPE_CODE_ARRAY and kind.sizeof > 4096 and value.address is not None:
        record["text"] = f"{{...}} ({record['length']} elements)"
    else:
        text = _preview(value, _PREVIEW_ITEMS if record.get("length") else 50, hexadecimal, _PREVIEW_DEPTH)
        record["text"] = text if len(text) <= _PREVIEW_TEXT else text[:_PREVIEW_TEXT] + "..."


def _preview(value: gdb.Value, elements: int, hexadecimal: bool, depth: int) -> str:
    """A class reads as its members. gdb's own text would spend the line on the names of its bases."""
    kind = _kind(value)
    if kind.code == gdb.TYPE_CODE_FLT and kind.sizeof == 8 and math.isfinite(value):
        # The shortest text that reads back as the same number.
        return repr(float(value)).removesuffix(".0")
    is_class = kind.code == gdb.TYPE_CODE_STRUCT and any(each.is_base_class for each in kind.fields())
    if not is_class or gdb.default_visualizer(value) is not None:
        return _format(value, elements, hexadecimal)
    parts: list[str] = []
    for name, member, _ in _fields(value, None):
        if not depth or sum(map(len, parts)) > _PREVIEW_TEXT:
            parts.append("...")
            break
        is_value = isinstance(member, gdb.Value)
        parts.append(f"{name} = {_guarded(_preview, member, 50, False, depth - 1) if is_value else member}")
    return "{" + ", ".join(parts) + "}"


def _members(value: gdb.Value, hiding: frozenset[str]) -> Iterator[tuple[str, gdb.Value, gdb.Field]]:
    """Each with the struct that declares it. One that a derived class hides is named with its class."""
    fields = _kind(value).fields()
    own = frozenset(field.name for field in fields if field.name and not field.is_base_class)
    for field in fields:
        if field.is_base_class or not field.name:
            yield from _members(address_index.completed(value[field]), hiding | own)
        elif hasattr(field, "bitpos") and not field.artificial:
            yield f"{_kind(value).tag}::{field.name}" if field.name in hiding else field.name, value, field


def _member(owner: gdb.Value, field: gdb.Field) -> gdb.Value:
    """A bit-field as a copy, since gdb gives it the address of the word that it shares with others."""
    return gdb.Value(int(owner[field])).cast(owner[field].type) if field.bitsize else owner[field]


def _fields(value: gdb.Value, path: str | None) -> Iterator[_Child]:
    for name, owner, field in _members(value, frozenset()):
        yield name, _guarded(_member, owner, field), path and path + name


def bit_field(reference: int, name: str) -> tuple[gdb.Value, str] | None:
    """The struct that declares a child, and the child's own name there, if it is a bit-field."""
    value = _open[reference][0]
    value = value.dereference() if _kind(value).code == gdb.TYPE_CODE_PTR else value
    members = _members(value, frozenset()) if _kind(value).code in _AGGREGATES else ()
    return next(
        ((owner, it.name or "") for shown, owner, it in members if shown == name and it.bitsize), None
    )


def member_names(kind: gdb.Type) -> list[str]:
    kind = kind.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_PTR, *_REFERENCES):
        return member_names(kind.target())
    names = []
    for field in kind.fields() if kind.code in _AGGREGATES else ():
        names += member_names(field.type) if field.type and field.is_base_class else [field.name or ""]
    return names


def _all_children(value: gdb.Value, path: str | None, start: int) -> Iterator[_Child]:
    printer: Any = gdb.default_visualizer(value)
    kind = _kind(value)
    is_vector = re.match(r"std::vector<(?!bool\b)", kind.tag or "") and printer is not None
    if kind.code == gdb.TYPE_CODE_ARRAY or is_vector:
        items = value["_M_impl"]["_M_start"] if is_vector else value
        for index in range(start, _length(value, printer) or 0):
            yield f"[{index}]", items[index], path and f"{path}[{index}]"
    elif printer is not None:
        pairs: Any = iter(printer.children())
        if getattr(printer, "display_hint", str)() == "map":
            for (_, key), (_, item) in itertools.islice(zip(pairs, pairs), start, None):  # noqa: B905
                yield f"[{describe('', key, None, False)['text']}]", item, None
        else:
            for name, item in itertools.islice(pairs, start, None):
                yield name, gdb.Value(item) if isinstance(item, (int, float)) else item, None
    elif kind.code != gdb.TYPE_CODE_PTR:
        yield from itertools.islice(_fields(value, path and path + "."), start, None)
    elif (
        _kind(value.dereference()).code in _AGGREGATES and gdb.default_visualizer(value.dereference()) is None
    ):
        yield from itertools.islice(_fields(value.dereference(), path and path + "->"), start, None)
    elif not start:
        yield "*" + (path or ""), value.dereference(), path and f"(*{path})"


def children(reference: int, start: int, count: int) -> list[_Child]:
    with _as_cpp():
        return list(itertools.islice(_all_children(*_open[reference], start), count))


def child(reference: int, name: str) -> gdb.Value:
    index = re.fullmatch(r"\[(\d+)\]", name)
    for start, count in ((int(index[1]) if index else 0, 1), (0, 10 * _MOST_COUNTED)):
        for candidate, value, _ in children(reference, start, count):
            if candidate == name and isinstance(value, gdb.Value):
                return value
    raise gdb.GdbError(f"There is no member {name}.")
