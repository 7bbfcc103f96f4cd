"""What a view is given, and what it gives.

A view is `async def show(subject) -> Shown | None`, with None for a value that is not its own. If it raises
UserError, as a read of bad memory does, the value is shown as the debugger has it, with the error.
"""

import itertools
import re
import struct
from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.values.arrays import Array
from dap_proxy.values.tree import Context, Joined, Node, Variable

LEADING = 10
LONGEST_LINE = 500
_MOST_MEMBERS = 32


@frozen
class Shown:
    text: str
    contents: Node | None = None
    # The number of the contents, if they page by index.
    length: int | None = None
    # Children that come before the contents.
    facts: Sequence[Variable] = ()
    # How Python gets the value, as `agent.foreign.fetch` takes it.
    python: Json | None = None
    # If set, and Python can run, the line is this followed by Python's own text.
    before_repr: str | None = None
    memory: int | None = None
    # The struct's own members come first, and the view is one child among them.
    is_secondary: bool = False
    array: Array | None = None


@frozen
class Subject:
    context: Context
    value: Value
    # Where the names of its types are looked up.
    library: Library | None
    frame: NativeFrame | None = None

    def part(self, value: Value) -> "Subject":
        return Subject(self.context, value, self.library, self.frame)

    def is_a(self, pattern: str) -> bool:
        """Whether it is a struct of such a name, or points to one."""
        return bool(self.value.layout and re.fullmatch(pattern, self.value.layout[0]))

    async def members(self, of: Value | None = None, count: int = _MOST_MEMBERS) -> dict[str, Value]:
        found = await self.context.inspector.children(of or self.value, 0, count)
        return {each.name: each for each in found}

    async def member(self, name: str, of: Value | None = None) -> Value:
        found = (await self.members(of)).get(name)
        if found is None:
            raise UserError(f"The debug information has no member {name}.")
        return found

    @property
    def address(self) -> int:
        """Of the struct."""
        address = self.value.address if self.value.pointer is None else self.value.pointer
        if address is None:
            raise UserError("It is not in memory.")
        return address

    async def unpack(self, form: str) -> tuple[Any, ...]:
        """The start of the struct, also of one with only pointers and integers that is held in registers."""
        size = struct.calcsize(form)
        if self.value.address is not None or self.value.pointer is not None:
            return struct.unpack(form, self.context.memory.read(self.address, size))
        data = await self._gather(self.value)
        if len(data) < size:
            raise UserError("It is not in memory.")
        return struct.unpack_from(form, data)

    async def _gather(self, value: Value) -> bytes:
        held = value.plain if value.pointer is None else value.pointer
        if isinstance(held, int):
            return (held % (1 << 8 * value.size)).to_bytes(value.size, "little")
        if not value.reference:
            raise UserError("Part of it is optimized out.")
        return b"".join([await self._gather(each) for each in (await self.members(value)).values()])


def listed(texts: Iterable[str], length: int, count: int = LEADING) -> str:
    """The first few of a sequence's items."""
    return "[" + ", ".join([*itertools.islice(texts, count), *(["..."] if length > count else [])]) + "]"


def cut(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "..."


def variable(name: str, type_name: str, shown: Shown, after: Sequence[Variable] = ()) -> Variable:
    has_children = shown.contents or shown.facts or after
    node = Joined(shown.facts, shown.contents, after) if has_children else None
    named = len(shown.facts) + len(after)
    return Variable(
        name, shown.text, type_name, node, shown.length, memory=shown.memory, named=named, array=shown.array
    )


def number(value: bool | int | float | complex, hexadecimal: bool = False) -> Shown:
    python = {"complex": [value.real, value.imag]} if isinstance(value, complex) else {"value": value}
    return Shown(hex(value) if hexadecimal and type(value) is int else repr(value), python=python)
