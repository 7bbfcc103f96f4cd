"""`c10::ArrayRef` and `c10::SmallVector` of numbers, of `SymInt` and of tensors, as `at::TensorList` is."""

import struct
from collections.abc import Sequence

import attrs

from dap_proxy.errors import UserError
from dap_proxy.values import dtypes, rows, torch_tensor
from dap_proxy.values.arrays import Array
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject, number
from dap_proxy.values.views import sequence, sym_int

_MOST_ITEMS = 1 << 40
_ITEMS = r"(long( int)?|double|c10::SymInt|at::Tensor)"


async def show(subject: Subject) -> Shown | None:
    if subject.is_a(rf"c10::(HeaderOnly)?ArrayRef<{_ITEMS}>"):
        data, length = await subject.unpack("<QQ")
    elif subject.is_a(rf"c10::SmallVector<{_ITEMS}, \w+>"):
        data, length = await subject.unpack("<QI")
    else:
        return None
    if length > _MOST_ITEMS:
        raise UserError("Not a valid ArrayRef.")
    name = subject.value.layout[0]
    dtype = "float64" if "double" in name else "int64"

    async def items(context: Context, page: range) -> Sequence[Shown]:
        words = context.memory.read(data + 8 * page.start, 8 * len(page))
        if "Tensor" in name:
            return [torch_tensor.of_implementation(context, it) for (it,) in struct.iter_unpack("<Q", words)]
        element = dtypes.named(dtype)
        assert element
        numbers = element.decode(words)
        return [
            sym_int.of_word(it) if "SymInt" in name else number(it, context.hexadecimal) for it in numbers
        ]

    shown = await sequence.show(subject.context, items, length)
    if "Tensor" in name or "SymInt" in name:
        return shown
    # As an array, its elements can be set and watched.
    return attrs.evolve(shown, contents=rows.elements_of(Array(dtype, (length,), (1,), "cpu", data)))
