"""Cython's typed memoryviews."""

import re
import struct

from dap_proxy.errors import UserError
from dap_proxy.symbols.cython import VARIABLE
from dap_proxy.values import rows
from dap_proxy.values.arrays import Array
from dap_proxy.values.view import Shown, Subject

_MOST_AXES = 8
# The owner, the data, and the shape, the strides and the suboffsets.
_SLICE = f"<QQ{3 * _MOST_AXES}q"
# `Py_buffer`: the data, an item's size, whether it is read-only, the rank, format, shape and strides.
_BUFFER = struct.Struct("<Q16xqiiQQQ")
_FAMILIES = {"bhilqn": "int", "BHILQN": "uint", "efd": "float"}


def _declared_rank(subject: Subject) -> int | None:
    """The struct has room for eight axes and does not say how many it uses, so the .pyx file is asked."""
    frame, name = subject.frame, re.findall(r"\w+", subject.value.name.replace(VARIABLE, ""))[-1:]
    lines = subject.context.inspector.source(frame) if frame and name else []
    declaration = re.compile(rf"\w\s*\[((?:\s*:[:\w.\s]*,?)+)\]\s*(?:\w+\s*,\s*)*{''.join(name)}\b")
    for line in reversed(lines[: frame.location.line if frame and frame.location else 0]):
        if found := declaration.search(line.partition("#")[0]):
            return found[1].count(",") + 1
        if re.match(r"\s*(def|cp?def)\b[^=]*\(", line) and "." not in subject.value.name:
            break
    return None


async def show(subject: Subject) -> Shown | None:
    if not subject.is_a("__Pyx_memviewslice"):
        return None
    memory, (owner, data, *axes) = subject.context.memory, await subject.unpack(_SLICE)
    lineage = subject.context.objects.lineage(owner)
    if not lineage or lineage[0].name == "NoneType":
        return Shown(
            "None" if lineage else "<not yet initialized>", python={"value": None} if lineage else None
        )
    view = await subject.member("view", await subject.member("memview"))
    start, size, is_read_only, rank, form, *whole = _BUFFER.unpack(
        memory.read(view.address or 0, _BUFFER.size)
    )
    if not 0 <= rank <= _MOST_AXES:
        raise UserError("Not a valid memoryview.")
    is_whole = start == data and all(
        at and memory.read(at, 8 * rank) == struct.pack(f"<{rank}q", *axes[first:][:rank])
        for at, first in zip(whole, (0, _MOST_AXES), strict=True)
    )
    rank = _declared_rank(subject) or (rank if is_whole else 0)
    if not rank:
        raise UserError("Its number of axes is not known, since its declaration was not found.")
    code = memory.c_string(form, 16).decode(errors="replace").lstrip("@=<") if form else "B"
    family = next(
        (name for codes, name in _FAMILIES.items() if code in list(codes)), "complex" * (code[:1] == "Z")
    )
    dtype = "bool" if code == "?" else f"{family}{8 * size}" if family else code
    shape, strides, suboffsets = (tuple(axes[at:][:rank]) for at in range(0, len(axes), _MOST_AXES))
    withheld = "indirect axes are not read" if max(suboffsets) >= 0 else ""
    array = Array(dtype, shape, strides, "cpu", data, withheld, True, is_read_only=bool(is_read_only))
    return rows.of_memory(subject.context, array)
