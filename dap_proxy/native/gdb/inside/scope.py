"""Runs inside gdb: the types and locations of a frame's names, for `native.inside.lowering`."""

from __future__ import annotations

import re
from collections.abc import Iterator

import gdb

from dap_proxy.native.inside import lowering
from dap_proxy.native.inside.datum import Shape
from dap_proxy.native.inside.lowering import Member, Variable
from dap_proxy.native.inside.syntax import TooHard

from .values import REFERENCES, SHAPES

_RANGE = re.compile(r"Range (0x\w+)-(0x\w+):")


class _Type(lowering.Type):
    def __init__(self, declared: gdb.Type) -> None:
        self._type = kind = declared.strip_typedefs().unqualified()
        self.is_reference = kind.code in REFERENCES
        self.shape = Shape.POINTER if self.is_reference else SHAPES.get(kind.code, Shape.OTHER)
        self.size, self.tag = kind.sizeof, kind.name or ""
        self.is_signed = self.shape in (Shape.INTEGER, Shape.ENUM) and int(gdb.Value(-1).cast(kind)) < 0

    def target(self) -> _Type:
        return _Type(self._type.target())

    def members(self) -> Iterator[Member]:
        for field in self._type.fields():
            # A static member has no position, and a virtual base one that is computed.
            bits = None if field.bitsize else getattr(field, "bitpos", None)
            if field.type is not None:
                name = "" if field.is_base_class else field.name or ""
                yield Member(name, None if bits is None or bits < 0 else bits // 8, _Type(field.type))


class Scope(lowering.Scope):
    """The frame must be the selected one."""

    def __init__(self, frame: gdb.Frame) -> None:
        self._frame = frame
        self._locals: dict[str, gdb.Symbol] = {}
        block: gdb.Block | None = frame.block()
        while block is not None:
            for symbol in block:
                self._locals.setdefault(symbol.name, symbol)
            block = None if block.function else block.superblock

    def local_names(self) -> list[str]:
        return [name for name, symbol in self._locals.items() if symbol.needs_frame]

    def _listing(self, name: str) -> str:
        gdb.execute("maint set dwarf always-disassemble on")
        try:
            # gdb 18 gives it in the form of MI records.
            text = (gdb.execute(f"info address {name}", to_string=True) or "").replace('"\n~"', "")
        finally:
            gdb.execute("maint set dwarf always-disassemble off")
        whole, *parts = _RANGE.split(text.replace("\\n", "\n"))
        ranges = zip(parts[::3], parts[1::3], parts[2::3])  # noqa: B905
        pc = self._frame.pc()
        return next((listing for low, high, listing in ranges if int(low, 16) <= pc < int(high, 16)), whole)

    def _variable(self, symbol: gdb.Symbol) -> Variable:
        is_static = symbol.addr_class == gdb.SYMBOL_LOC_STATIC
        try:
            pointer = symbol.value(self._frame).address
        except (gdb.error, TypeError):
            pointer = None
        if symbol.type is None:
            raise TooHard
        listing = "" if is_static else self._listing(symbol.name)
        return Variable(_Type(symbol.type), listing, None if pointer is None else int(pointer))

    def local(self, name: str) -> Variable | None:
        return self._variable(self._locals[name]) if name in self._locals else None

    def outer(self, name: str) -> Variable | int:
        symbol = gdb.lookup_symbol(name, self._frame.block())[0]
        if symbol is not None and symbol.addr_class == gdb.SYMBOL_LOC_STATIC:
            return self._variable(symbol)
        if symbol is None or not symbol.is_constant or symbol.type is None:
            raise TooHard
        kind = _Type(symbol.type)
        if kind.shape is not Shape.ENUM and (kind.shape, kind.size, kind.is_signed) != (
            Shape.INTEGER,
            4,
            True,
        ):
            raise TooHard
        return int(symbol.value())
