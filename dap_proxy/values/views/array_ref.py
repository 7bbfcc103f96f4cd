"""`c10::IntArrayRef` and `at::TensorList`."""

import struct
from collections.abc import Sequence

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.values.arrays import Array
from dap_proxy.values.tree import MOST_CHILDREN, Context, Node, Variable
from dap_proxy.values.views import torch_tensor
from dap_proxy.values.views.view import LEADING, Shown, Subject, listed, variable

_MOST_ITEMS = 1 << 40


async def show(subject: Subject) -> Shown | None:
    if not subject.is_a(r"c10::(HeaderOnly)?ArrayRef<(long( int)?|at::Tensor)>"):
        return None
    data, length = await subject.unpack("<QQ")
    if length > _MOST_ITEMS:
        raise UserError("Not a valid ArrayRef.")
    if "Tensor" in subject.value.layout[0]:
        return Shown(f"{length} tensor{'s' * (length != 1)}", _Tensors(data, length), length)
    count = min(length, MOST_CHILDREN)
    numbers = struct.unpack(f"<{count}q", subject.context.memory.read(data, 8 * count))
    text = listed(map(hex if subject.context.hexadecimal else str, numbers[:LEADING]), length)
    python = {"value": numbers} if count == length else None
    return Shown(text, Array("int64", (length,), (1,), "cpu", data), length, python=python)


@frozen
class _Tensors(Node):
    data: int
    length: int

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        pointers = context.memory.words(self.data + 8 * start, max(min(count, self.length - start), 0))
        return [
            variable(f"[{index}]", "at::Tensor", torch_tensor.of_implementation(context, pointer))
            for index, pointer in enumerate(pointers, start)
        ]
