"""Python objects for the values of native variables."""

from __future__ import annotations

import sys

from . import loader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .connection import Json
    from .native import Native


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
    return source["value"]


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
