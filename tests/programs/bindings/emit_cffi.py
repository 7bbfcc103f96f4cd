"""Writes the source of an API-mode cffi module into the current folder."""

import cffi
from loaders import DECLARATIONS

ffi = cffi.FFI()
ffi.cdef(DECLARATIONS)
ffi.set_source("shapes", f'extern "C" {{ {DECLARATIONS} }}', source_extension=".cpp")
ffi.emit_c_code("shapes.cpp")
