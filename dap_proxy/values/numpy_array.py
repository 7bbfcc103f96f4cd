"""`numpy.ndarray`, whose struct is part of NumPy's stable interface. It is reached as a Python object."""

import struct

from dap_proxy.cpython.reader import Corrupt
from dap_proxy.values import rows
from dap_proxy.values.arrays import MOST_DIMENSIONS, Array
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown

TYPE = "numpy.ndarray"
_ARRAY = struct.Struct("<Qi4xQQ8xQi")
_DESCRIPTOR = struct.Struct("<Qcxc5xiiq")
_RENAMED = {"bool_": "bool", "longlong": "int64", "ulonglong": "uint64", "object_": "object"}
_WRITEABLE = 0x400


def of_object(context: Context, address: int) -> Shown:
    memory = context.memory
    data, rank, shape, strides, descriptor, flags = _ARRAY.unpack(
        memory.read(context.objects.body(address), _ARRAY.size)
    )
    if not 0 <= rank <= MOST_DIMENSIONS:
        raise Corrupt(address)
    scalar_type, kind, order, old_size, alignment, new_size = _DESCRIPTOR.unpack(
        memory.read(context.objects.body(descriptor), _DESCRIPTOR.size)
    )
    name = context.objects.slots.name(scalar_type).rpartition(".")[2]
    shape, strides = (struct.unpack(f"<{rank}q", memory.read(at, 8 * rank)) for at in (shape, strides))
    # NumPy 2 has moved the size, and has the upper half of its flags where the alignment was.
    size = old_size if alignment else new_size
    dtype = (
        f"{kind.decode()}{size // (4 if kind == b'U' else 1)}" if kind in b"SU" else _RENAMED.get(name, name)
    )
    array = Array(
        "StringDType" if kind == b"T" else dtype,
        shape,
        strides,
        "cpu",
        data,
        strides_in_bytes=True,
        is_big_endian=order == b">",
        is_read_only=not flags & _WRITEABLE,
        python={"address": address},
    )
    return rows.show(context, array)
