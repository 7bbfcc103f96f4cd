"""What kind of thing a value is, and the number or text that it holds."""

from __future__ import annotations

import enum
import struct

import lldb

from .frames import Failure


class Shape(enum.Enum):
    INTEGER = enum.auto()
    BOOL = enum.auto()
    ENUM = enum.auto()
    FLOAT = enum.auto()
    POINTER = enum.auto()
    ARRAY = enum.auto()
    STRUCT = enum.auto()
    OTHER = enum.auto()


_SHAPES = {
    lldb.eTypeClassEnumeration: Shape.ENUM,
    lldb.eTypeClassPointer: Shape.POINTER,
    lldb.eTypeClassArray: Shape.ARRAY,
    lldb.eTypeClassVector: Shape.ARRAY,
    lldb.eTypeClassStruct: Shape.STRUCT,
    lldb.eTypeClassClass: Shape.STRUCT,
    lldb.eTypeClassUnion: Shape.STRUCT,
}
_ENCODINGS = {1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_PAGE = 4096


def underlying(kind: lldb.SBType) -> lldb.SBType:
    return kind.GetCanonicalType().GetUnqualifiedType()


def shape(kind: lldb.SBType) -> Shape:
    kind = underlying(kind)
    if kind.GetTypeClass() != lldb.eTypeClassBuiltin:
        return _SHAPES.get(kind.GetTypeClass(), Shape.OTHER)
    if kind.GetBasicType() == lldb.eBasicTypeBool:
        return Shape.BOOL
    flags = kind.GetTypeFlags()
    return (
        Shape.FLOAT
        if flags & lldb.eTypeIsFloat
        else Shape.INTEGER
        if flags & lldb.eTypeIsInteger
        else Shape.OTHER
    )


def referent(value: lldb.SBValue) -> lldb.SBValue:
    is_reference = value.GetType().GetCanonicalType().IsReferenceType() and value.GetError().Success()
    return value.GetNonSyntheticValue().Dereference() if is_reference else value


def check_readable(value: lldb.SBValue) -> None:
    error = value.GetError()
    if error.Fail():
        text = error.GetCString() or ""
        if any(words in text for words in ("optimized out", "not available", "DW_OP", "no location")):
            raise Failure("optimized out")
        address = value.GetLoadAddress()
        is_unmapped = address != lldb.LLDB_INVALID_ADDRESS or "is NULL" in text
        raise Failure(
            f"Cannot access memory at address {address % lldb.LLDB_INVALID_ADDRESS:#x}"
            if is_unmapped
            else text
        )


def number(value: lldb.SBValue) -> int | float:
    check_readable(value)
    kind, size = underlying(value.GetType()), value.GetByteSize()
    form = shape(kind)
    if form is Shape.FLOAT:
        if size > 8 or size < 4:
            return float(value.GetValue())
        content = value.GetData().ReadRawData(lldb.SBError(), 0, size)
        return float(struct.unpack("f" if size == 4 else "d", content)[0])
    is_signed = (
        kind.GetEnumerationIntegerType() if form is Shape.ENUM else kind
    ).GetTypeFlags() & lldb.eTypeIsSigned
    if size > 8:
        content = value.GetData().ReadRawData(lldb.SBError(), 0, size)
        return int.from_bytes(content, "little", signed=bool(is_signed))
    return int(value.GetValueAsSigned() if is_signed else value.GetValueAsUnsigned())


def _read_some(process: lldb.SBProcess, address: int, size: int) -> bytes:
    content = process.ReadMemory(address, size, lldb.SBError())
    if not content:
        # A core file leaves out what the program's files hold.
        target = process.GetTarget()
        content = target.ReadMemory(target.ResolveLoadAddress(address), size, lldb.SBError())
    return bytes(content or b"")


def read(process: lldb.SBProcess, address: int, size: int) -> bytes:
    content = _read_some(process, address, size) if size else b""
    if len(content) < size:
        raise Failure(f"Cannot access memory at address {address:#x}")
    return content


def decode(content: bytes, width: int) -> str:
    return content.decode(_ENCODINGS[width], "surrogateescape" if width == 1 else "replace")


def read_terminated(process: lldb.SBProcess, address: int, width: int, most: int) -> str:
    """A C string, or its first `most` characters."""
    content = b""
    while len(content) < most * width and "\0" not in decode(content, width):
        start = address + len(content)
        size = min(_PAGE - start % _PAGE, most * width - len(content))
        content += _read_some(process, start, size) or read(process, start, size)
    return decode(content, width).partition("\0")[0]


def quoted(text: str) -> str:
    def escaped(character: str) -> str:
        if character in _ESCAPES or character.isprintable():
            return _ESCAPES.get(character, character)
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))

    return '"' + "".join(map(escaped, text)) + '"'
