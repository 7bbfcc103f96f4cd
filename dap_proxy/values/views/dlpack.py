"""`DLTensor`, and the classes that hold one: `nb::ndarray` and TVM's tensors."""

import struct

from dap_proxy.errors import UserError
from dap_proxy.values import rows
from dap_proxy.values.arrays import MOST_DIMENSIONS, Array, row_major
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject

_TENSOR = struct.Struct("<QiiiBBHQQQ")
# Where each class has its DLTensor.
_OFFSETS = {
    r"DLTensor|DLManagedTensor|nanobind::dlpack::dltensor|tvm::ffi::TensorView": 0,
    r"DLManagedTensorVersioned": 32,
}
_DEVICES = {1: "cpu", 2: "cuda", 3: "cuda_host", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm"}
_DEVICES |= {11: "rocm_host", 13: "cuda_managed", 14: "oneapi", 15: "webgpu"}
_HOST_MEMORY = (1, 3, 11)
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}


async def show(subject: Subject) -> Shown | None:
    if subject.is_a(r"nanobind::ndarray<.*>"):
        if not (await subject.member("m_handle")).pointer:
            return Shown("<no array>")
        return tensor_at(subject.context, (await subject.member("m_dltensor")).address or 0)
    offset = next((offset for names, offset in _OFFSETS.items() if subject.is_a(names)), None)
    return None if offset is None else tensor_at(subject.context, subject.address + offset)


def tensor_at(context: Context, address: int) -> Shown:
    memory = context.memory
    fields = _TENSOR.unpack(memory.read(address, _TENSOR.size))
    data, device, index, rank, code, bits, lanes, shape_at, strides_at, offset = fields
    if not (0 <= rank <= MOST_DIMENSIONS and 0 < device < 64 and bits and lanes):
        raise UserError("Not a valid DLTensor.")
    shape = struct.unpack(f"<{rank}q", memory.read(shape_at, 8 * rank))
    if min(shape, default=0) < 0:
        raise UserError("Not a valid DLTensor.")
    strides = (
        struct.unpack(f"<{rank}q", memory.read(strides_at, 8 * rank)) if strides_at else row_major(shape)
    )
    dtype = (bits == 8 and _BYTE_TYPES.get(code)) or f"{_FAMILIES.get(code, f'type{code}_')}{bits}"
    place = _DEVICES.get(device, f"device{device}") + ("" if device == 1 else f":{index}")
    withheld = "" if device in _HOST_MEMORY else "in device memory"
    dtype += f"x{lanes}" if lanes > 1 else ""
    return rows.of_memory(context, Array(dtype, shape, strides, place, data + offset, withheld))
