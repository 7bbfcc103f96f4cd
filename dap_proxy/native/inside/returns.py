"""The value that a function has just returned."""

from __future__ import annotations

from collections.abc import Iterator

from dap_proxy.arch import cpu

from . import structure
from .datum import Datum, Failure, Shape

_MOST_IN_REGISTERS = max(16, 8 * len(cpu.RESULT_VECTORS))
# A temporary of the caller's is no further above its stack pointer than this.
_FRAME_BYTES = 1 << 20


def _parts(datum: Datum) -> Iterator[Datum]:
    """The value, and everything inside it."""
    yield datum
    held = datum.contents() if datum.shape is Shape.ARRAY else None
    for inner in (item for _, item in held.items(0)) if held else (field.value for field in datum.fields()):
        yield from _parts(inner)


def _may_be_nontrivial(part: Datum) -> bool:
    """The copy constructors of these libraries are defaulted, unless the class has a destructor too."""
    is_librarys = part.tag.startswith(("std::", "c10::"))
    return part.shape is Shape.STRUCT and (
        part.declares_destructor() or (not is_librarys and part.declares_copying())
    )


def _is_float(leaf: Datum) -> bool:
    """One that goes in a vector register, as a long double does not."""
    return structure.dtype(leaf).startswith(("float", "bfloat", "complex"))


def _in_memory(sample: Datum, pointer: int | None) -> Datum:
    if not pointer:
        raise Failure("The debugger cannot tell where the value is.")
    return sample.moved(pointer)


def value(sample: Datum, registers: dict[str, bytes], pointer: int | None) -> Datum:
    """`sample` has the result's type, and lies at the stack pointer. Each register has its first word.

    `pointer` is where the result lies if it is in memory, as `arch.results` gives it.
    """
    start = sample.address or 0
    if sample.shape is Shape.STRUCT and sample.size > _MOST_IN_REGISTERS:
        return _in_memory(sample, pointer)
    parts = list(_parts(sample))
    if pointer is not None and any(map(_may_be_nontrivial, parts)):
        # Such a class is returned through a pointer unless those methods are defaulted, which is not told.
        if 0 <= pointer - start < _FRAME_BYTES or (cpu.LINK and not pointer):
            return _in_memory(sample, pointer)
        if sample.read_some(pointer, 1):
            raise Failure("The debugger cannot tell where the value is.")
    leaves = [part for part in parts if part.shape not in (Shape.STRUCT, Shape.ARRAY)]
    for leaf in leaves:
        is_integer = leaf.shape in (Shape.INTEGER, Shape.BOOL, Shape.ENUM, Shape.POINTER)
        if not (is_integer or _is_float(leaf) or leaf.referent() is not leaf):
            raise Failure("The value is of a type whose registers are not read.")
    # A reference has the address of what it refers to, and a bit-field none. Both are integers.
    layout = []
    for leaf in leaves:
        # A complex number is two floats.
        size, offset = (
            leaf.size >> structure.dtype(leaf).startswith("complex"),
            (leaf.address or start) - start,
        )
        layout += [(offset + at, size, _is_float(leaf)) for at in range(0, leaf.size, size or 1)]
    sources = cpu.result_parts(sample.size, layout)
    if sources is None:
        return _in_memory(sample, pointer)
    return sample.with_bytes(b"".join(registers[name][:size] for name, size in sources)[: sample.size])
