"""`c10::ArrayRef` and `c10::SmallVector` of numbers, of `SymInt` and of tensors, as `at::TensorList` is."""

import re
from collections.abc import Sequence

import attrs

from dap_proxy.errors import UserError
from dap_proxy.values import dtypes, rows, torch_tensor
from dap_proxy.values.arrays import Array
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject, number
from dap_proxy.values.views import sequence, sym_int

_MOST_ITEMS = 1 << 40
_CLASS = re.compile(r"c10::(?:(?:HeaderOnly)?ArrayRef<([\w: ]+)>|SmallVector<([\w: ]+), \w+>)")
# By gdb's and lldb's names for an item. A tensor is one pointer, and a SymInt one word.
_DTYPES = {"long": "int64", "long int": "int64", "int": "int32", "bool": "bool", "float": "float32"}
_DTYPES |= {"unsigned long": "uint64", "long unsigned int": "uint64", "double": "float64"}
_DTYPES |= {"c10::SymInt": "int64", "at::Tensor": "uint64"}


async def show(subject: Subject) -> Shown | None:
    found = _CLASS.fullmatch("".join(subject.value.layout[:1]))
    name = (found[1] or found[2]) if found else ""
    dtype = _DTYPES.get(name, "")
    if not (found and (element := dtypes.named(dtype))):
        return None
    data, length = await subject.unpack("<QQ" if found[1] else "<QI")
    if length > _MOST_ITEMS:
        raise UserError("Not a valid ArrayRef.")

    async def items(context: Context, page: range) -> Sequence[Shown]:
        numbers = element.decode(
            context.memory.read(data + element.size * page.start, element.size * len(page))
        )
        if "Tensor" in name:
            return [torch_tensor.of_implementation(context, it) for it in numbers]
        if "SymInt" in name:
            return [sym_int.of_word(it) for it in numbers]
        return [attrs.evolve(number(it), text=element.text(it, context.hexadecimal)) for it in numbers]

    shown = await sequence.show(subject.context, items, length)
    if "Tensor" in name or "SymInt" in name:
        return shown
    # As an array, its elements can be set and watched.
    return attrs.evolve(shown, contents=rows.elements_of(Array(dtype, (length,), (1,), "cpu", data)))
