"""Numbers that are structs, and numbers in memory: a pointer with a count, and any array for the viewer."""

from dap_proxy.native.records import Value
from dap_proxy.values import dtypes, rows
from dap_proxy.values.arrays import Array
from dap_proxy.values.view import Shown, Subject, number


def array_of(value: Value) -> Array | None:
    """For a C array, a `std::vector` or a `std::array` of numbers."""
    if not value.axes:
        return None
    shape, strides = zip(*value.axes, strict=True)
    return Array(value.dtype, shape, strides, "cpu", value.data, strides_in_bytes=True)


async def show(subject: Subject) -> Shown | None:
    value, dtype = subject.value, dtypes.named(subject.value.dtype)
    if value.is_counted and value.plain is None and (array := array_of(value)):
        return rows.of_memory(subject.context, array)
    if (
        dtype
        and value.layout
        and value.plain is None
        and value.pointer is None
        and value.address
        and not value.axes
    ):
        (element,) = dtype.decode(subject.context.memory.read(value.address, dtype.size))
        return Shown(dtype.text(element), python=number(element).python)
    return None
