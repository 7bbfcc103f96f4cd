"""Python objects for the values of native variables."""

from __future__ import annotations

import sys

from . import loader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .connection import Json
    from .native import Native

_READ = 0x100
# The format character and the size of each type that a memoryview reads.
_CODES = {"bool": ("?", 1), "float32": ("f", 4), "float64": ("d", 8)}
_CODES |= {f"int{8 << power}": (code, 1 << power) for power, code in enumerate("bhiq")}
_CODES |= {f"uint{8 << power}": (code, 1 << power) for power, code in enumerate("BHIQ")}


def fetch(native: Native, source: Json) -> Any:
    """The proxy has checked each address. `values.views` makes these descriptions."""
    if "address" in source:
        return native.object_at(source["address"])
    if "complex" in source:
        return complex(*source["complex"])
    if "torch" in source:
        # An at::Tensor is one pointer, and is passed by its address.
        tensor = source["torch"].to_bytes(8, sys.byteorder)
        return native.call_for_object(source["wrap"], native.call("PyBytes_AsString", id(tensor)))
    if "tvm" in source:
        return _from_tvm(bytes.fromhex(source["tvm"]), source["own"])
    if "dict" in source:
        return {fetch(native, key): fetch(native, value) for key, value in source["dict"]}
    for kind in (list, tuple, set):
        if kind.__name__ in source:
            return kind(fetch(native, each) for each in source[kind.__name__])
    if "pointer" in source:
        return _Pointer(native, source["pointer"], source["dtype"], source["size"])
    if "list_of" in source:
        return _nested(native, **source["list_of"])
    if "array" in source:
        return _array(native, **source["array"])
    return source["value"]


def _nested(native: Native, data: int, dtype: str, shape: list[int], strides: list[int]) -> Any:
    """A copy, as lists."""
    if dtype not in _CODES:
        raise TypeError(f"Without NumPy, Python has no type for the elements, which are {dtype}.")
    code, size = _CODES[dtype]
    if not shape or strides == [size]:
        memory = native.call_for_object("PyMemoryView_FromMemory", data or 1, size * (shape or [1])[0], _READ)
        return memory.cast(code).tolist() if shape else memory.cast(code)[0]
    return [_nested(native, data + at * strides[0], dtype, shape[1:], strides[1:]) for at in range(shape[0])]


class _Pointer:
    """A pointer to numbers, which takes an index or a slice with an end."""

    def __init__(self, native: Native, address: int, dtype: str, size: int) -> None:
        self._native, self._address, self._dtype, self._size = native, address, dtype, size

    def __repr__(self) -> str:
        return f"<{self._dtype} pointer {self._address:#x}>"

    def __iter__(self) -> Any:
        raise TypeError("A pointer has no length. Give it one, as in pointer[:10].")

    def __getitem__(self, key: Any) -> Any:
        size = self._size
        if not isinstance(key, slice):
            return self[key : key + 1][0]
        indices = range(key.start or 0, key.stop, key.step or 1) if key.stop is not None else iter(self)
        assert isinstance(indices, range)
        start = self._address + indices.start * size
        layout = start, self._dtype, [len(indices)], [indices.step * size]
        return (
            _nested(self._native, *layout)
            if self._dtype in _CODES
            else _array(self._native, *layout).tolist()
        )


def _array(native: Native, data: int, dtype: str, shape: list[int], strides: list[int]) -> Any:
    """A view for NumPy. The debugger does not import it, so a program without it gets lists."""
    numpy: Any = sys.modules.get("numpy")
    if numpy is None:
        return _nested(native, data, dtype, shape, strides)
    typestr = "<u2" if dtype == "bfloat16" else numpy.dtype(dtype).str
    layout = {
        "shape": tuple(shape),
        "strides": tuple(strides),
        "data": (data or 1, False),
        "typestr": typestr,
    }
    view = numpy.asarray(type("View", (), {"__array_interface__": {"version": 3, **layout}})())
    return (view.astype("<u4") << 16).view("<f4") if dtype == "bfloat16" else view


def _from_tvm(view: bytes, to_owned: int) -> Any:
    """tvm_ffi converts only what a function returns, so this makes one that returns the value."""
    if "tvm_ffi" not in sys.modules:
        raise LookupError("The program has not imported tvm_ffi.")
    ctypes: Any = loader.real_import("ctypes")
    pointer = ctypes.c_void_p
    own = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, pointer)(to_owned)
    signature = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, ctypes.c_int32, pointer)
    give = signature(lambda _handle, _arguments, _count, result: own(view, result))
    return sys.modules["tvm_ffi"].Function.__from_extern_c__(ctypes.cast(give, pointer).value)()
