"""Whose code is this? One rule for where steps land and for which frames are folded."""

import enum
import functools
import os
import re

from dap_proxy.agent.rules import is_generated
from dap_proxy.binary.names import qualified


class Kind(enum.Enum):
    USER = enum.auto()
    # Has a name but no source here. Shown, and stepped into without justMyCode.
    THIRD_PARTY = enum.auto()
    # Bindings, generated wrappers and inline library code. Folded.
    GLUE = enum.auto()
    # The C and C++ runtimes. Folded beside other native frames, and left out on their own.
    SYSTEM = enum.auto()
    INTERPRETER = enum.auto()


_SYSTEM_LIBRARY = re.compile(
    r"(ld-linux|linux-vdso|lib(c|m|mvec|dl|rt|util|pthread|resolv|nss_\w+|stdc\+\+|c\+\+(abi)?|gcc_s|unwind|ffi"
    r"|[gi]?omp5?|[atl]san|ubsan|clang_rt|jemalloc|tcmalloc\w*|mimalloc|std))[.-]"
)
_INTERPRETER_LIBRARY = re.compile(r"/lib-dynload/|/debugpy/_vendored/|/(lib)?python\d?[\d.]*d?(\.so[\d.]*)?$")
_GLUE_LIBRARY = re.compile(
    r"/(_cffi_backend\.|libnanobind|libtvm_ffi\.|tvm_ffi/core\.|libboost_python)[^/]*$"
)

_LIBRARY_SOURCE = re.compile(
    r"^/usr/(include|lib/(gcc|llvm|clang))|/include/c\+\+/|/lib/(gcc|clang)/|/sysroot/usr/include/"
    r"|^/rustc/|^/rust/deps/|/\.rustup/|/\.cargo/(registry|git)/|/include/python\d"
    r"|/include/(pybind11|boost|numpy|dlpack|tvm/ffi)/|/nanobind/(include|src|ext)/|/(tvm-ffi|tvm_ffi)/(src|include)/"
    r"|/torch/include/|/ATen/core/(boxing|dispatch)/|/c10/(util|macros)/|/torch/csrc/utils/python_arg_parser\."
)
_INTERPRETER_SOURCE = re.compile(r"(^|/)(Objects|Python|Modules|Parser|Include|Programs)/[\w/]+\.[ch](\.h)?$")
_GLUE_NAMESPACE = re.compile(
    r"(std|__gnu_cxx|__cxxabiv1|pybind11|nanobind|boost::python|tvm::ffi|c10::impl|swig|pyo3|core|alloc)::"
    r"|<?(core|alloc|std|pyo3)::|torch::(PythonArg|FunctionSignature|FunctionParameter|PyWarningHandler)"
    r"|TVMFFI|operator (new|delete)"
)
_GENERATED = re.compile(
    r"__Pyx_|__pyx_(pw|tp|mp|sq|nb|getprop|setprop|specialmethod|pymod_create|convert)_"
    r"|_wrap_|SWIG_|Swig|swig::|\w+_swig(init|register)$|_cffi_|__tvm_ffi_|pybind11_exec_|nanobind_\w+_exec$"
    r"|_GLOBAL__|__static_initialization_and_destruction|__cxx_global_var_init|__clang_call_terminate"
    r"|(.*::)?(_FUN|__invoke)$|_(init|fini)$|frame_dummy|(de)?register_tm_clones|__do_global_dtors_aux"
)
# Lines that the compiler gives to code that nobody wrote: implicit members, and a binding's boilerplate.
_UNWRITTEN_LINE = re.compile(
    r"\s*((template\s*<.*>\s*)?(struct|class)\b[^(]*$|(PYBIND11|NB)_MODULE\b|TVM_(FFI_)?(DECLARE|DEFINE)_"
    r"|TVM_(FFI_)?DLL_EXPORT_\w+\([\w:, ]*\);"
    r"|.*\bUnsafeInit \w+\) :)"
)
_LIBRARY_PYTHON = re.compile(r"^<frozen |/(site|dist)-packages/|/lib(64)?/python3\.\d+/")
_WORKER_ENTRY = re.compile(r"/multiprocessing/(spawn\.py:spawn_main|(forkserver|resource_tracker)\.py:main)$")
_AGENT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "agent", "")


@functools.cache
def library_kind(path: str) -> Kind:
    """The kind of a library's code where nothing else is known of it."""
    if _INTERPRETER_LIBRARY.search(path):
        return Kind.INTERPRETER
    if _SYSTEM_LIBRARY.match(os.path.basename(path)):
        return Kind.SYSTEM
    return Kind.GLUE if _GLUE_LIBRARY.search(path) else Kind.THIRD_PARTY


def is_library_source(path: str) -> bool:
    return bool(_LIBRARY_SOURCE.search(path) or _INTERPRETER_SOURCE.search(path))


def is_unwritten_line(text: str) -> bool:
    return bool(_UNWRITTEN_LINE.match(text))


def is_glue_name(function: str) -> bool:
    return bool(_GLUE_NAMESPACE.match(qualified(function, False)))


def native_kind(
    library: Kind, function: str | None, recorded_file: str | None, has_user_source: bool
) -> Kind:
    if library is not Kind.THIRD_PARTY:
        return library
    name = qualified(function or "", False)
    if _GENERATED.match(name) or "thunk to " in (function or ""):
        return Kind.GLUE
    if has_user_source:
        return Kind.USER
    # A host may have the interpreter linked into it.
    if _INTERPRETER_SOURCE.search(recorded_file or "") or (
        not recorded_file and re.match(r"_?Py(?!Init_)[A-Z_]\w*$", name)
    ):
        return Kind.INTERPRETER
    if not name or is_glue_name(name) or is_library_source(recorded_file or ""):
        return Kind.GLUE
    return Kind.THIRD_PARTY


def python_kind(file: str, just_my_code: bool) -> Kind:
    if file.startswith(_AGENT) or "/debugpy/_vendored/" in file or file == "<breakpoint>":
        return Kind.INTERPRETER
    if file.startswith("<frozen ") or (just_my_code and (_LIBRARY_PYTHON.search(file) or is_generated(file))):
        return Kind.GLUE
    return Kind.USER


def is_worker_command(file: str, callee_file: str, callee: str) -> bool:
    """Whether a frame is the `python -c` text that multiprocessing starts a process with."""
    return file == "<string>" and bool(_WORKER_ENTRY.search(f"{callee_file}:{callee}"))
