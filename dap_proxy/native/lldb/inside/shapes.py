"""What kind of thing a value is, and the number that it holds."""

from __future__ import annotations

import struct

import lldb

from dap_proxy.native.inside.datum import Failure, Shape

_SHAPES = {
    lldb.eTypeClassEnumeration: Shape.ENUM,
    lldb.eTypeClassPointer: Shape.POINTER,
    lldb.eTypeClassArray: Shape.ARRAY,
    lldb.eTypeClassVector: Shape.ARRAY,
    lldb.eTypeClassStruct: Shape.STRUCT,
    lldb.eTypeClassClass: Shape.STRUCT,
    lldb.eTypeClassUnion: Shape.STRUCT,
}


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


def is_signed(kind: lldb.SBType) -> bool:
    kind = underlying(kind)
    integer = kind.GetEnumerationIntegerType() if shape(kind) is Shape.ENUM else kind
    return bool(integer.GetTypeFlags() & lldb.eTypeIsSigned)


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
    if size > 8:
        content = value.GetData().ReadRawData(lldb.SBError(), 0, size)
        return int.from_bytes(content, "little", signed=is_signed(kind))
    return int(value.GetValueAsSigned() if is_signed(kind) else value.GetValueAsUnsigned())


def read_some(process: lldb.SBProcess, address: int, size: int) -> bytes:
    content = process.ReadMemory(address, size, lldb.SBError())
    if not content:
        # A core file leaves out what the program's files hold.
        target = process.GetTarget()
        content = target.ReadMemory(target.ResolveLoadAddress(address), size, lldb.SBError())
    return bytes(content or b"")


def read(process: lldb.SBProcess, address: int, size: int) -> bytes:
    content = read_some(process, address, size) if size else b""
    if len(content) < size:
        raise Failure(f"Cannot access memory at address {address:#x}")
    return content
