"""Python objects for the values of native variables."""

import ctypes
import sys
from typing import Any

from .link import Json

_POINTER = ctypes.c_void_p


def fetch(source: Json) -> Any:
    """The proxy has checked each address. `values.views` makes these descriptions."""
    if "address" in source:
        return ctypes.cast(source["address"], ctypes.py_object).value
    if "complex" in source:
        return complex(*source["complex"])
    if "torch" in source:
        wrap = ctypes.PYFUNCTYPE(ctypes.py_object, _POINTER)(source["wrap"])
        return wrap(ctypes.byref(_POINTER(source["torch"])))
    if "tvm" in source:
        return _from_tvm(bytes.fromhex(source["tvm"]), source["own"])
    return source["value"]


def _from_tvm(view: bytes, to_owned: int) -> Any:
    """tvm_ffi converts only what a function returns, so this makes one that returns the value."""
    if "tvm_ffi" not in sys.modules:
        raise LookupError("The program has not imported tvm_ffi.")
    own = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, _POINTER)(to_owned)
    signature = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_int32, _POINTER)
    give = signature(lambda _handle, _arguments, _count, result: own(view, result))
    return sys.modules["tvm_ffi"].Function.__from_extern_c__(ctypes.cast(give, _POINTER).value)()
