"""Where the C++ object behind an instance of a pybind11, nanobind, Cython or C API class is."""

import contextlib
import itertools
import re
import struct
from collections.abc import Iterator, Sequence

from attrs import frozen

from dap_proxy.cpython.heap import Type
from dap_proxy.process.libraries import Library
from dap_proxy.process.memory import Unreadable
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.values import probes
from dap_proxy.values.tree import Context

_NEAREST_FRAMES = 16

_PYBIND11_BASE = "pybind11_object"
_PYBIND11_INSTANCE = struct.Struct("<Q24xB")
_SIMPLE_LAYOUT = 2
_SEARCHED_BYTES, _MOST_CLASSES, _MOST_BASES = 256, 100_000, 64
_NANOBIND_INSTANCE = struct.Struct("<iB")
_STATE, _DIRECT = 3, 4


@frozen
class Bound:
    """An object that a binding library holds."""

    type_name: str
    # 0 until its constructor has run.
    address: int
    # Addresses in the libraries that may describe the type.
    hints: tuple[int, ...]


def bound(context: Context, address: int, lineage: Sequence[Type]) -> list[Bound]:
    """There are several if a Python class derives from several bound classes."""
    with contextlib.suppress(Unreadable):
        if _pybind11_base(lineage):
            return _pybind11(context, address, lineage)
        if _is_nanobind(context, lineage):
            return _nanobind(context, address, lineage[0])
    return []


def is_constructed(context: Context, address: int, lineage: Sequence[Type]) -> bool:
    """pybind11 would hand a method of an instance whose `__init__` has not run some raw memory."""
    with contextlib.suppress(Unreadable):
        if _pybind11_base(lineage):
            return bool(context.memory.integer(_pybind11_values(context, address)))
        if _is_nanobind(context, lineage):
            return all(each.address for each in _nanobind(context, address, lineage[0]))
    return True


async def is_in_constructor(context: Context, lineage: Sequence[Type]) -> bool:
    """Whether the thread is in an extension's `tp_new` or `tp_init` for this class."""
    if _pybind11_base(lineage) or (lineage and _is_nanobind(context, lineage)):
        return False
    starts = {start for kind in lineage for start in context.objects.slots.constructors(kind.address)}
    libraries = {at: context.libraries.at(at) for at in starts}
    spans = [it.function(at) for at, it in libraries.items() if it and kind_of(it) is Kind.THIRD_PARTY]
    if not any(spans):
        return False
    frames = await context.inspector.machine_frames(_NEAREST_FRAMES)
    return any(frame.lookup_pc in span for span in spans if span for frame in frames)


def is_native(context: Context, lineage: Sequence[Type]) -> bool:
    with contextlib.suppress(Unreadable):
        return bool(
            _pybind11_base(lineage)
            or _is_nanobind(context, lineage)
            or any(functions(context, kind) for kind in lineage)
        )
    return False


# pybind11


def _pybind11_base(lineage: Sequence[Type]) -> Type | None:
    return next((kind for kind in lineage[1:] if kind.name == _PYBIND11_BASE), None)


def _pybind11_values(context: Context, address: int) -> int:
    """Where the pointer to the first C++ object is. Its holder follows, and then the next pointer."""
    first, flags = _PYBIND11_INSTANCE.unpack(
        context.memory.read(context.objects.body(address), _PYBIND11_INSTANCE.size)
    )
    return context.objects.body(address) if flags & _SIMPLE_LAYOUT else int(first)


def _pybind11(context: Context, address: int, lineage: Sequence[Type]) -> list[Bound]:
    memory, base = context.memory, _pybind11_base(lineage)
    assert base
    # The module that made the base class also made the table of classes.
    maker = context.libraries.at(context.objects.slots.new(base.address))
    head = maker and probes.find_static(context, maker, _pybind11_classes)
    classes = dict(_entries(context, head)) if head else {}
    found, slot = [], _pybind11_values(context, address)
    for record in classes.get(lineage[0].address, ()):
        _, type_info, _, _, holder_size, _, constructor = memory.words(record, 7)
        found.append(
            Bound(probes.type_name(context, type_info), memory.integer(slot), (type_info, constructor))
        )
        slot += 8 * (1 + holder_size)
    return found


def _pybind11_classes(context: Context, pointer: int) -> int | None:
    """Where the hash table from Python classes to their records starts its list of entries."""
    internals = context.memory.integer(pointer)
    for head in range(internals, internals + _SEARCHED_BYTES, 8) if internals % 8 == 0 else ():
        if not context.memory.read_some(head, 8):
            return None
        with contextlib.suppress(Unreadable):
            for _, records in itertools.islice(_entries(context, head), 1):
                kind = records and context.memory.integer(records[0])
                if kind and _PYBIND11_BASE in context.objects.slots.base_names(kind):
                    return head
    return None


def _entries(context: Context, head: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each entry is a link, in libc++ a hash, a class, and a vector of records that each name a class."""
    memory, node = context.memory, context.memory.integer(head)
    for _ in range(_MOST_CLASSES):
        if not node:
            return
        node, *words = memory.words(node, 5)
        kind, start, end = words[:3] if context.objects.lineage(words[0]) else words[1:]
        if not context.objects.lineage(kind) or not 0 <= end - start <= 8 * _MOST_BASES:
            return
        yield kind, memory.words(start, (end - start) // 8)


# nanobind


def _is_nanobind(context: Context, lineage: Sequence[Type]) -> bool:
    return lineage[0].on_heap and any(
        re.match(r"(nanobind\.)?nb_type", each.name) for each in context.objects.lineage(lineage[0].address)
    )


def _nanobind(context: Context, address: int, kind: Type) -> list[Bound]:
    """Its record follows the class, and has the `std::type_info` just before a pointer to the class."""
    memory = context.memory
    plain_type = next(each for each in context.objects.lineage(kind.address) if each.name == "type")
    record = memory.words(kind.address + plain_type.basic_size, 16)
    if kind.address not in record[1:]:
        return []
    type_info = record[record.index(kind.address, 1) - 1]
    offset, flags = _NANOBIND_INSTANCE.unpack(
        memory.read(context.objects.body(address), _NANOBIND_INSTANCE.size)
    )
    value = address + offset if flags & _DIRECT else memory.integer(address + offset)
    return [Bound(probes.type_name(context, type_info), value if flags & _STATE else 0, (type_info, *record))]


# Cython and the C API


def functions(context: Context, kind: Type) -> dict[int, Library]:
    """Some functions of a class, as far as they are an extension's and have debug information."""
    return {
        address: library
        for address in context.objects.slots.functions(kind.address)
        if (library := context.libraries.at(address))
        and kind_of(library) is Kind.THIRD_PARTY
        and library.lines.size
    }


def conventional_names(kind: Type, code: dict[int, Library]) -> list[str]:
    """What the struct of a class is called if Cython wrote it, or someone who follows CPython's habits."""
    symbols = (library.name_at(address) or "" for address, library in code.items())
    cython = [found[1] for each in symbols if (found := re.match(r"__pyx_tp_(?:new|dealloc)_(\w+)", each))]
    name = kind.name.rpartition(".")[2]
    habits = (
        f"{name}Object",
        f"Py{name}Object",
        f"Py{name}",
        f"{name}_object",
        f"{name.lower()}object",
        name,
    )
    return [*(f"__pyx_obj_{each}" for each in reversed(cython)), *habits]
