"""The value that a function has just returned, by the System V ABI for x86-64."""

from __future__ import annotations

from collections.abc import Iterator

from .datum import NUMBERS, Datum, Failure, Shape

_MOST_IN_REGISTERS = 16
# A temporary of the caller's is no further above its stack pointer than this.
_FRAME_BYTES = 1 << 20


def _parts(datum: Datum) -> Iterator[Datum]:
    """The value, and everything inside it."""
    yield datum
    held = datum.contents() if datum.shape is Shape.ARRAY else None
    for inner in (item for _, item in held.items(0)) if held else (field.value for field in datum.fields()):
        yield from _parts(inner)


def value(sample: Datum, integers: list[bytes], vectors: list[bytes]) -> Datum:
    """`sample` has the result's type, and lies at the stack pointer. The lists are the result registers."""
    start, pointer = sample.address or 0, int.from_bytes(integers[0], "little")
    if sample.shape is Shape.STRUCT and sample.size > _MOST_IN_REGISTERS:
        return sample.moved(pointer)
    parts = list(_parts(sample))
    if any(part.shape is Shape.STRUCT and part.declares_destructor() for part in parts):
        # Such a class is returned through a pointer unless its destructor is trivial, which is not recorded.
        if 0 <= pointer - start < _FRAME_BYTES:
            return sample.moved(pointer)
        if sample.read_some(pointer, 1):
            raise Failure("The debugger cannot tell where the value is.")
    leaves = [part for part in parts if part.shape not in (Shape.STRUCT, Shape.ARRAY)]
    for leaf in leaves:
        is_plain = leaf.shape in (*NUMBERS, Shape.POINTER) or leaf.referent() is not leaf
        if not is_plain or (leaf.shape is Shape.FLOAT and leaf.size > 8):
            raise Failure("The value is of a type whose registers are not read.")
    # A reference has the address of what it refers to, and a bit-field none. Both are integers.
    floats = {((leaf.address or 0) - start) // 8 for leaf in leaves if leaf.shape is Shape.FLOAT}
    others = {((leaf.address or start) - start) // 8 for leaf in leaves if leaf.shape is not Shape.FLOAT}
    sources = iter(integers), iter(vectors)
    content = b"".join(next(sources[at in floats - others]) for at in range((sample.size + 7) // 8))
    return sample.with_bytes(content[: sample.size])
