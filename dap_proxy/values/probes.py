"""Ways to learn about a C++ library's objects from memory, without its debug information."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from dap_proxy.arch import cpu
from dap_proxy.binary import rtti
from dap_proxy.binary.elf import PT_LOAD
from dap_proxy.cpython.reader import Corrupt
from dap_proxy.process.libraries import Library
from dap_proxy.process.memory import Unreadable
from dap_proxy.values.tree import Context

T = TypeVar("T")

_MOST_STATIC_BYTES = 8 << 20
_POINTERS = range(1 << 16, 1 << cpu.ADDRESS_BITS, 8)
_found: WeakKeyDictionary[Library, dict[object, Any]] = WeakKeyDictionary()


def type_name(context: Context, type_info: int) -> str:
    """The name in a `std::type_info`."""
    if not context.libraries.at(type_info):
        raise Corrupt(type_info)
    return rtti.in_memory(context.memory).name(type_info)


def dynamic_type(context: Context, address: int) -> str:
    """The class of an object with virtual functions. Empty if there is no such object."""
    try:
        if not context.libraries.at(context.memory.integer(address)):
            return ""
        return type_name(context, rtti.in_memory(context.memory).of_object(address))
    except Unreadable:
        return ""


def pointers_in(context: Context, address: int, size: int) -> list[int]:
    """The words there that may be pointers to aligned data, each once."""
    data = context.memory.read_some(address, size)
    words = dict.fromkeys(struct.unpack_from(f"<{len(data) // 8}Q", data))
    return [word for word in words if word in _POINTERS]


def find_static(context: Context, library: Library, test: Callable[[Context, int], T | None]) -> T | None:
    """Finds a singleton by its contents, since a stripped library has no name for it.

    `test` is given each pointer that the library has stored in a static variable, until it gives a result.
    """
    known = _found.setdefault(library, {})
    if test not in known:
        for pointer in _static_pointers(context, library):
            try:
                if (result := test(context, pointer)) is not None:
                    known[test] = result
                    break
            except Unreadable:
                continue
    return known.get(test)


def _static_pointers(context: Context, library: Library) -> Iterator[int]:
    for segment in library.elf.segments:
        if segment.kind == PT_LOAD and segment.size > segment.file_size:
            start = library.bias + segment.address + segment.file_size & -8
            yield from pointers_in(
                context, start, min(segment.size - segment.file_size + 8, _MOST_STATIC_BYTES)
            )
