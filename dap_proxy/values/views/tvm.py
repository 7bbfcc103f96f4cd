"""TVM's `ObjectRef` and `ffi::Any`, by the C interface of tvm-ffi. The text of an object is Python's."""

import struct

import attrs

from dap_proxy.errors import UserError
from dap_proxy.process.libraries import Library
from dap_proxy.values import probes
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject
from dap_proxy.values.views import dlpack

_ANY = struct.Struct("<iI8s")
_OBJECT = struct.Struct("<I4xi4xQ")
_NONE, _DL_TENSOR, _RAW_STRING, _SMALL_STRING, _SMALL_BYTES = 0, 7, 8, 11, 12
_FIRST_OBJECT, _STRING, _BYTES, _TENSOR = 64, 65, 66, 70
_NUMBERS = {1: "<q", 2: "<?", 3: "<d"}
# Data types and devices.
_SELF_CONTAINED = (5, 6)
_TO_OWNED = "TVMFFIAnyViewToOwnedAny"
_MOST_TEXT = 2000


async def show(subject: Subject) -> Shown | None:
    value = subject.value
    is_whole = value.pointer is None or subject.is_a(r"TVMFFIAny|tvm::ffi::(Any|AnyView|ObjectRef)")
    if is_whole and "TVMFFIAny" in value.layout and (value.pointer or value.size == _ANY.size):
        return _any(subject.context, *await subject.unpack(_ANY.format))
    if is_whole and "tvm::ffi::ObjectRef" in value.layout and (value.pointer or value.size == 8):
        (payload,) = await subject.unpack("<8s")
        return _any(subject.context, _FIRST_OBJECT if any(payload) else _NONE, 0, payload)
    return None


def _any(context: Context, index: int, length: int, payload: bytes) -> Shown:
    memory, pointer = context.memory, int.from_bytes(payload, "little")
    libraries = context.libraries
    library = next((each for each in libraries if each.exported(_TO_OWNED)), None)
    if index == _NONE:
        return Shown("None", python={"value": None})
    if index >= _FIRST_OBJECT:
        count, index, deleter = _OBJECT.unpack(memory.read(pointer, _OBJECT.size))
        if not count or index < _FIRST_OBJECT or not libraries.at(deleter):
            return Shown(f"<invalid object at {pointer:#x}>")
    key = _key(context, library, index)
    python = {"tvm": _ANY.pack(index, length, payload).hex(), "own": library and library.exported(_TO_OWNED)}
    if index in _NUMBERS:
        (held,) = struct.unpack_from(_NUMBERS[index], payload)
        return Shown(f"{key}: {held!r}", python={"value": held})
    if index == _DL_TENSOR:
        return dlpack.tensor_at(context, pointer)
    if index == _TENSOR:
        return attrs.evolve(dlpack.tensor_at(context, pointer + _OBJECT.size), python=python)
    if index in (_STRING, _BYTES):
        start, size = memory.words(pointer + _OBJECT.size, 2)
        data = memory.read(start, min(size, _MOST_TEXT))
    elif index in (_SMALL_STRING, _SMALL_BYTES):
        data = payload[:length]
    elif index == _RAW_STRING:
        data = memory.c_string(pointer, _MOST_TEXT)
    elif index >= _FIRST_OBJECT or index in _SELF_CONTAINED:
        text = f"{key} at {pointer:#x}" if index >= _FIRST_OBJECT else f"{key}: {pointer:#x}"
        return Shown(text, python=python, before_repr=f"{key}: ")
    else:
        return Shown(f"{key}: {pointer:#x}")
    text = repr(data) if index in (_BYTES, _SMALL_BYTES) else repr(data.decode(errors="replace"))
    return Shown(f"{key}: {text}{'...' * (len(data) == _MOST_TEXT)}", python=python)


def _key(context: Context, library: Library | None, index: int) -> str:
    table = library and probes.find_static(context, library, _type_table)
    if not table:
        raise UserError("TVM's table of types was not found.")
    return _key_in(context, table, index)


def _key_in(context: Context, table: int, index: int) -> str:
    """`table` is a vector of pointers to TVMFFITypeInfo."""
    memory = context.memory
    start, end = memory.words(table, 2)
    entry = memory.integer(start + 8 * index) if 0 <= 8 * index < end - start else 0
    if not entry or memory.integer(entry, 4) != index:
        raise UserError(f"TVM has no type {index}.")
    data, length = memory.words(entry + 8, 2)
    return memory.read(data, min(length, _MOST_TEXT)).decode(errors="replace")


def _type_table(context: Context, pointer: int) -> int | None:
    for table in range(pointer, pointer + 64, 8):
        try:
            if _key_in(context, table, _STRING) == "ffi.String":
                return table
        except UserError:
            continue
    return None
