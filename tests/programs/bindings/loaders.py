"""Each loader returns a library with `scale` and `apply`, and what makes a function into its callback."""

import importlib
import os
import sys

DECLARATIONS = "int scale(int value, int factor); int apply(int (*callback)(int), int value);"


def _library_path():
    return next(path for folder in sys.path if os.path.exists(path := os.path.join(folder, "libplain.so")))


def module():
    return importlib.import_module("shapes"), lambda function: function


def ctypes():
    import ctypes

    return ctypes.CDLL(_library_path()), ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)


def cffi_abi():
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(DECLARATIONS)
    return ffi.dlopen(_library_path()), ffi.callback("int(int)")


def cffi_api():
    shapes = importlib.import_module("shapes")
    return shapes.lib, shapes.ffi.callback("int(int)")


def tvm_ffi():
    import tvm_ffi

    return tvm_ffi.load_module(_library_path()), tvm_ffi.convert
