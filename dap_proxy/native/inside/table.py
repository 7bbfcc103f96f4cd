"""Values as `native.records.Value` has them: their lines, their children, and references to open them by."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from . import halves, standard, structure, texts
from .datum import NUMBERS, Contents, Datum, Failure, Form, Shape, Slice

_Item = TypeVar("_Item")
Record = dict[str, Any]
# A name, a value, and an expression for it if there is one.
_Child = tuple[str, Datum, "str | None"]
_HIDDEN = re.compile(r"__for_|__(range|begin|end)\d*$|__(PRETTY_FUNCTION|FUNCTION|func|in_chrg)_*$")
# How long a search among the items of a container, or one line, may take.
_SECONDS = 5
_SUBSCRIPTED = re.compile(r'\[(-?\d+|"[^\\]*"|[\w:]+)\]')


class Local(NamedTuple):
    name: str
    read: Callable[[], Datum]
    # The line of its declaration. 0 for an argument.
    line: int
    is_static: bool
    # Whether the frame is at the first instruction of the block that it is declared in.
    starts_block: bool


class _Limits(NamedTuple):
    items: int
    depth: int
    # The characters of a line, and of a string that has the line to itself.
    line: int
    string: int


_BRIEF = _Limits(10, 3, 200, 4000)
_WHOLE = _Limits(100_000, 16, 1 << 22, 1 << 22)


def in_scope(candidates: Iterable[Local], line: int) -> dict[str, Local]:
    """Takes them innermost first, and gives arguments first. One declared further down is left out."""
    found: dict[str, Local] = {}
    for each in candidates:
        if each.name and not _HIDDEN.match(each.name) and (each.line <= line or not line):
            found.setdefault(each.name, each)
    return {each.name: each for each in sorted(found.values(), key=lambda each: each.line)}


def complete(text: str, variables: Iterable[str], evaluate: Callable[[str], Datum]) -> list[str]:
    match = re.search(r"([\w.\[\]>-]*?)(\.|->|)(\w*)$", text)
    assert match
    owner, access, typed = match.groups()
    if access:
        value = evaluate(owner).referent()
        value = (standard.held_pointer(value) if access == "->" else None) or value
        variables = (name for name, _, is_name in structure.members(value.element(0) or value) if is_name)
    return [name for name in variables if name.startswith(typed)]


def _text(pieces: Iterable[str | Record]) -> str:
    return "".join(each if isinstance(each, str) else each["text"] for each in pieces)


def _in_time(items: Iterator[_Item], wanted: str) -> Iterator[_Item]:
    deadline = time.monotonic() + _SECONDS
    for count, item in enumerate(items):
        if time.monotonic() > deadline:
            raise Failure(f"{wanted} is not among the first {count} items, and the search has been given up.")
        yield item


def _label(key: Any, index: int) -> str:
    if isinstance(key, Datum):
        limits = _BRIEF._replace(line=_BRIEF.string)
        return f"[{_Line(lambda *_: 0, limits, False).record(key.referent(), 2)['text']}]"
    return f"[{index}]" if key is None else str(key)


def _children(datum: Datum, path: str | None, start: int) -> Iterator[_Child]:
    held = structure.contents(datum)
    found: Iterable[_Child]
    if held and held.form is Form.SMART_POINTER:
        pointers = [(name, pointer.most_derived(), None) for name, pointer in held.items(0)]
        inner = (_children(it, path and f"{path}.get()", 0) for _, it, _ in pointers if it.number())
        found = itertools.chain(*inner, pointers)
    elif held:
        for index, (key, item) in enumerate(held.items(start), start):
            label = _label(key, index)
            has_path = held.is_indexable or (held.form is Form.MAP and _SUBSCRIPTED.fullmatch(label))
            yield label, item, path + label if path and has_path else None
        return
    elif datum.shape is Shape.POINTER:
        target = datum.element(0)
        found = [("*" + (path or ""), target, path and f"(*{path})")] if target else []
        if target and structure.has_only_members(target):
            found = _members(target, path and path + "->")
    else:
        found = _members(datum, path and path + ".")
    yield from itertools.islice(found, start, None)


def _members(datum: Datum, prefix: str | None) -> Iterator[_Child]:
    for name, value, is_name in structure.members(datum):
        yield name, value, prefix + name if prefix and is_name else None


class _Line:
    """Makes one line. Each struct in it is a record of its own, for which the proxy may have a view."""

    def __init__(
        self, opener: Callable[[Datum, str | None], int], limits: _Limits, hexadecimal: bool
    ) -> None:
        self._open = opener
        self._limits = limits
        self._hexadecimal = hexadecimal
        self._room = limits.line
        self._deadline = time.monotonic() + _SECONDS

    def record(self, datum: Datum, depth: int, path: str | None = None) -> Record:
        record: Record = {}
        try:
            self._fill(record, datum, depth, path)
        except Exception as error:
            record["text"] = f"<{error}>"
        return record

    def _fill(self, record: Record, datum: Datum, depth: int, path: str | None) -> None:
        is_top = depth == self._limits.depth
        record.update(size=datum.size, address=datum.address)
        datum.check()
        record["layout"] = datum.layout()
        if datum.shape is Shape.POINTER:
            record["pointer"] = datum.number()
        most = self._limits.string if is_top else self._limits.line
        text = standard.string(datum, most + 1)
        # An array of characters may be a buffer, with more after a NUL.
        held = structure.contents(datum) if text is None or datum.shape is Shape.ARRAY else None
        if is_top or record["layout"]:
            record.update(structure.numbers(datum, held))
        is_open = text is None and (
            datum.shape is Shape.STRUCT or (record.get("pointer") and datum.element(0))
        )
        if held or is_open:
            record["reference"] = self._open(datum, path)
        if held:
            record.update(form=held.form.value, length=held.length)
        if text is not None:
            record["text"] = texts.quoted(text, most)
            if len(text) <= most:
                record["plain"] = re.sub("[\udc80-\udcff]", "\ufffd", text)
            return
        if datum.shape is Shape.STRUCT and not held and record.get("dtype") in halves.DTYPES:
            bits = next(value for _, value, _ in structure.members(datum)).number()
            number = record["plain"] = halves.decode(record["dtype"], int(bits).to_bytes(2, "little"))
            record["text"] = texts.real(number, 2 if record["dtype"] == "float16" else 8)
            return
        if datum.shape in NUMBERS:
            record["plain"] = bool(datum.number()) if datum.shape is Shape.BOOL else datum.number()
        summary = "" if self._hexadecimal and datum.shape is Shape.ENUM else datum.summary()
        if held or (datum.shape is Shape.STRUCT and not summary):
            # The proxy reads all the numbers of an array much faster.
            is_left = is_top and self._limits is _WHOLE and record.get("axes")
            pieces = self._pieces(datum, held, 0 if is_left else depth)
            if summary and not (standard.family(datum.tag) or (held and held.form is Form.OPTIONAL)):
                pieces.insert(0, summary + " = ")
            record["text"] = _text(pieces)
            if not all(isinstance(each, str) for each in pieces):
                record["pieces"] = pieces
        else:
            record["text"] = summary or texts.scalar(datum, self._hexadecimal)

    def _inner(self, datum: Datum, depth: int) -> str | Record:
        room = self._room
        record = self.record(datum.referent(), max(depth - 1, 0))
        self._room = room - len(record["text"]) - 2
        has_view = record.get("layout") and "plain" not in record
        return {"name": "", **record} if has_view or "pieces" in record else str(record["text"])

    def _pieces(self, datum: Datum, held: Contents | None, depth: int) -> list[str | Record]:
        if held and held.form in (Form.OPTIONAL, Form.SMART_POINTER):
            return self._wrapped(held, depth)
        if not depth:
            return ["{...}"]
        items = held.items(0) if held else ((name, value) for name, value, _ in structure.members(datum))
        length = held.length if held else None
        pieces: list[str | Record] = ["{"]
        for index, (key, item) in enumerate(items):
            pieces += [", "] if index else []
            if (
                self._room < 0
                or time.monotonic() > self._deadline
                or (length and index == self._limits.items)
            ):
                return [*pieces, "...}" + (f" ({length} elements)" if length else "")]
            if key is not None and not (held and held.form is Form.SEQUENCE):
                label = _label(key, index) + " = "
                pieces.append(label)
                self._room -= len(label)
            pieces.append(self._inner(item, depth))
        return [*pieces, "}"]

    def _wrapped(self, held: Contents, depth: int) -> list[str | Record]:
        inner = next((item for _, item in held.items(0)), None)
        if held.form is Form.OPTIONAL:
            return [self._inner(inner, depth)] if inner else [held.remark or "nullopt (no contained value)"]
        if inner is None or not inner.number():
            return [f"nullptr {held.remark}".strip()]
        shown = (depth and inner.most_derived().element(0)) or inner
        return [self._inner(shown, depth), held.remark and " " + held.remark]


class Table:
    """The values that have been given to the proxy at this stop."""

    def __init__(self) -> None:
        # A debugger that takes over from a crashed one must not mistake that one's references for its own.
        self._numbers = itertools.count(os.getpid() << 32)
        self._open: dict[int, tuple[Datum, str | None]] = {}

    def forget(self) -> None:
        self._open.clear()

    @contextlib.contextmanager
    def pinning(self) -> Iterator[None]:
        """The values that are opened meanwhile outlive their frame."""
        before = len(self._open)
        yield
        for reference, (datum, path) in list(self._open.items())[before:]:
            self._open[reference] = datum.pinned(), path

    def _add(self, datum: Datum, path: str | None) -> int:
        reference = next(self._numbers)
        self._open[reference] = datum, path
        return reference

    def describe(
        self, name: str, datum: Datum, path: str | None, hexadecimal: bool = False, is_whole: bool = False
    ) -> Record:
        limits, declared = _WHOLE if is_whole else _BRIEF, datum.type_name
        with contextlib.suppress(Exception):
            datum = datum.most_derived()
        record = _Line(self._add, limits, hexadecimal).record(datum, limits.depth, path)
        kind = datum.type_name if datum.shape is Shape.POINTER else declared
        return {"name": name, "type": kind, "expression": path, **record}

    def evaluation(
        self, text: str, datum: Datum, hexadecimal: bool, is_whole: bool, count: int | None
    ) -> Record:
        """With a count, the value is a pointer or an array, and stands for that many elements."""
        if count is None:
            return self.describe(text, datum, f"({text})", hexadecimal, is_whole)
        record = self.describe(text, Slice(datum.referent(), count), f"({text})", hexadecimal, is_whole)
        return {**record, "expression": f"{text},{count}", "is_counted": True}

    def locals(self, variables: dict[str, Local], only: list[str] | None, hexadecimal: bool) -> list[Record]:
        return [
            {
                **self.describe(name, each.read(), name, hexadecimal),
                "declared_at": 0 if each.is_static else each.line,
                "starts_block": each.starts_block,
            }
            for name, each in variables.items()
            if only is None or name in only
        ]

    def _opened(self, reference: int) -> tuple[Datum, str | None]:
        if reference not in self._open:
            raise Failure("That value is out of date. Ask for the variables again.")
        return self._open[reference]

    def _children(self, reference: int, start: int, count: int) -> Iterator[_Child]:
        return itertools.islice(_children(*self._opened(reference), start), count)

    def children(self, reference: int, start: int, count: int, hexadecimal: bool) -> list[Record]:
        return [self.describe(*child, hexadecimal) for child in self._children(reference, start, count)]

    def _child(self, reference: int, name: str) -> Datum | None:
        """An enumerator or a character that is a key also goes by its number."""
        held, index = structure.contents(self._opened(reference)[0]), re.fullmatch(r"\[(-?\d{1,20})\]", name)
        if held and held.form is Form.MAP:

            def is_named(key: Datum) -> bool:
                if index and key.shape in (Shape.ENUM, Shape.INTEGER, Shape.BOOL):
                    return key.number() == int(index[1])
                return _label(key, 0) == name

            found = (item for key, item in _in_time(held.items(0), name) if is_named(key))
        else:
            is_numbered = index and held and held.length is not None
            start, count = (abs(int(index[1])) % 2**62, 1) if index and is_numbered else (0, 2**62)
            children = _in_time(self._children(reference, start, count), name)
            found = (datum for candidate, datum, _ in children if candidate == name)
        return next((each.referent() for each in found), None)

    def child(self, reference: int, name: str) -> Record | None:
        datum = self._child(reference, name)
        return self.describe(name, datum, datum.alias()) if datum else None

    def entries(self, reference: int, count: int) -> list[list[Record]]:
        """The keys and the values of a map."""
        held = structure.contents(self._opened(reference)[0])
        pairs = itertools.islice(held.items(0), count) if held else ()
        return [[self.describe("an item", each, None) for each in pair] for pair in pairs]

    def assign(self, variables: dict[str, Local], reference: int, name: str, source: Datum) -> Record:
        """Sets a child of a value, or with reference 0 one of the variables."""
        place = self._child(reference, name) if reference else name in variables and variables[name].read()
        if not place:
            raise Failure(f"There is no {'member' if reference else 'variable'} {name}.")
        return self.describe(name, place.referent().store(source.referent()), None)
