"""`at::Tensor`.

An extension's debug information has no layout for `c10::TensorImpl`, and releases differ in it. So its fields
are searched for, and believed only where they agree with each other and with the storage.
"""

import math
import struct

import attrs

from dap_proxy.cpython.reader import Corrupt
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Unreadable
from dap_proxy.values import dtypes, probes, rows
from dap_proxy.values.arrays import MOST_DIMENSIONS, Array
from dap_proxy.values.tree import Context
from dap_proxy.values.view import Shown, Subject

TYPE = "torch._C.TensorBase"
# The table of virtual functions and the reference counts, with which all of c10's shared objects start.
HEADER = 16

_WRAP = "_Z16THPVariable_WrapRKN2at10TensorBaseE"
# Rank, sizes and strides or a pointer to them, storage offset, element count, dtype, device, dispatch keys.
_FIELDS = struct.Struct("<Q10qqqHbbB3xQ")
_INLINE_RANK = 5
_STORAGE = struct.Struct(f"<{HEADER}xQ16xb7xq")
_DTYPES = (
    *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32", "complex64"),
    *("complex128", "bool", "qint8", "quint8", "qint32", "bfloat16", "quint4x2", "quint2x4", "bits1x8"),
    *("bits2x4", "bits4x2", "bits8", "bits16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz"),
    *("float8_e4m3fnuz", "uint16", "uint32", "uint64"),
)
_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 9: "xla", 12: "xpu", 13: "mps", 14: "meta", 15: "hpu", 17: "lazy"}
_MOST_CODE = 64
# PyTorch can index these, and so give the elements that memory cannot.
_DENSE = ("c10::TensorImpl", "at::QTensorImpl")
# Dispatch keys are renumbered in every release, but these keep their distance below a CPU tensor's highest.
_AUTOGRAD, _IN_PLACE, _NEGATIVE, _CONJUGATE = 3, 5, 7, 8
_BACKEND_BITS = 16


async def show(subject: Subject) -> Shown | None:
    if subject.is_a(r"at::Tensor(Base)?"):
        return of_implementation(subject.context, *await subject.unpack("<Q"))
    if subject.is_a(r"c10::MaybeOwned<at::Tensor(Base)?>"):
        return of_implementation(subject.context, *await subject.unpack("<8xQ"))
    return None


def of_object(context: Context, address: int) -> Shown:
    """Some releases keep a flag before the tensor."""
    for pointer in context.memory.words(context.objects.body(address), 2):
        if "Tensor" in probes.dynamic_type(context, pointer):
            return of_implementation(context, pointer)
    raise Corrupt(address)


def of_implementation(context: Context, address: int) -> Shown:
    kind = probes.dynamic_type(context, address)
    if kind == "c10::UndefinedTensorImpl":
        return Shown("undefined tensor", python={"value": None})
    if "Tensor" not in kind or not context.memory.integer(address + 8, 4):
        return Shown(f"<invalid tensor at {address:#x}>")
    wrap = context.libraries.exported(_WRAP)
    python = {"torch": address, "wrap": wrap} if wrap else None
    if "Nested" in kind:
        # Its parts differ in shape, and the sizes that all tensors have mean nothing.
        return Shown("nested tensor", python=python)
    fits = [found for at in range(HEADER + 24, HEADER + 80, 8) if (found := _fields(context, address + at))]
    if len(fits) != 1:
        return Shown(f"<{kind} at {address:#x}: its memory fits no layout that the debugger knows>")
    array, offset, keys = fits[0]
    if array.device != "cpu":
        array = attrs.evolve(array, withheld="no data" if array.device == "meta" else "in device memory")
    elif kind != "c10::TensorImpl":
        array = attrs.evolve(array, withheld=f"elements of {kind.partition('<')[0]} are not read")
    elif math.prod(array.shape):
        try:
            array = _with_keys(_with_data(context, address, array, offset), keys)
        except UserError as error:
            array = attrs.evolve(array, withheld=str(error))
    if kind in _DENSE and (array.device not in ("cpu", "meta") or not dtypes.named(array.dtype)):
        array = attrs.evolve(array, python=python)
    return attrs.evolve(rows.show(context, array), python=python)


def _fields(context: Context, address: int) -> tuple[Array, int, int] | None:
    """The tensor, its storage offset and its dispatch keys, if its sizes start here."""
    try:
        rank, *words, offset, count, dtype, device, index, has_device, keys = _FIELDS.unpack(
            context.memory.read(address, _FIELDS.size)
        )
        if not (rank <= MOST_DIMENSIONS and has_device == 1 and dtype < _MOST_CODE and keys):
            return None
        if rank > _INLINE_RANK:
            words = list(struct.unpack(f"<{2 * rank}q", context.memory.read(words[0], 16 * rank)))
    except Unreadable:
        return None
    shape, strides = tuple(words[:rank]), tuple(words[max(rank, _INLINE_RANK) :][:rank])
    if math.prod(shape) != count or min(offset, device, *shape, *strides) < 0:
        return None
    place = _DEVICES.get(device, f"device{device}") + (f":{index}" if device and index >= 0 else "")
    name = _DTYPES[dtype] if dtype < len(_DTYPES) else f"dtype{dtype}"
    return Array(name, shape, strides, place, 0), offset, keys


def _with_data(context: Context, address: int, array: Array, offset: int) -> Array:
    storage, dtype = context.memory.integer(address + HEADER), dtypes.named(array.dtype)
    if dtype is None:
        return array
    if probes.dynamic_type(context, storage) != "c10::StorageImpl":
        raise UserError("no storage")
    data, device, size = _STORAGE.unpack(context.memory.read(storage, _STORAGE.size))
    if device or not data:
        raise UserError("no data in host memory")
    last = offset + sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    if (last + 1) * dtype.size > size:
        raise UserError("its storage is too small for it")
    return attrs.evolve(array, data=data + offset * dtype.size)


def _with_keys(array: Array, keys: int) -> Array:
    """`conj()` and its kin change no memory, only a dispatch key."""
    top = keys.bit_length() - 1
    below = {distance for distance in range(1, top - _BACKEND_BITS) if keys >> top - distance & 1}
    if top <= _BACKEND_BITS + _CONJUGATE or below - {_NEGATIVE, _CONJUGATE} not in (
        set(),
        {_AUTOGRAD, _IN_PLACE},
    ):
        raise UserError("its dispatch keys may change what its memory means")
    return attrs.evolve(array, is_conjugated=_CONJUGATE in below, is_negated=_NEGATIVE in below)
