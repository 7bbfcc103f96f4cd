"""PyTorch's `TensorAccessor` and its packed kin, which have a pointer, sizes and strides."""

import re

from dap_proxy.errors import UserError
from dap_proxy.native.records import Value
from dap_proxy.values import dtypes, rows
from dap_proxy.values.arrays import Array
from dap_proxy.values.view import Shown, Subject

_ACCESSOR = r"(at|torch::headeronly)::(\w+::)?(GenericPacked)?TensorAccessor(Base)?<.*>"
_RANK = re.compile(r", (\d+)[uUlL]*, [\w:]*PtrTraits")


def _integers(subject: Subject, member: Value, count: int) -> tuple[int, ...]:
    dtype = dtypes.named(member.dtype)
    if dtype is None:
        raise UserError(f"The debug information has no type for {member.name}.")
    return tuple(dtype.decode(subject.context.memory.read(member.pointer or member.data, count * dtype.size)))


async def show(subject: Subject) -> Shown | None:
    rank = _RANK.findall(subject.value.layout[0]) if subject.is_a(_ACCESSOR) else None
    if not rank:
        return None
    data, *others = [await subject.member(name) for name in ("data_", "sizes_", "strides_")]
    shape, strides = (_integers(subject, each, int(rank[-1])) for each in others)
    if min(*shape, *strides) < 0:
        raise UserError("Not a valid accessor.")
    # A packed accessor is made for a kernel, and does not say which device its memory is on.
    is_here = 0 in shape or subject.context.memory.read_some(data.pointer or 0, 1)
    where = ("cpu", data.pointer or 0, "") if is_here else ("unknown", 0, "not in host memory")
    return rows.of_memory(subject.context, Array(data.dtype, shape, strides, *where))
