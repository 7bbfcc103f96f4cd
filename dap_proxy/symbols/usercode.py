"""Whose code is this? One rule for where steps land and for which frames are folded."""

import enum
import functools
import os
import re
from collections.abc import Callable

from dap_proxy.agent.rules import PythonRule, is_debuggers, is_installed
from dap_proxy.arch import cpu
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
    r"(ld-linux|ld-musl|linux-vdso|libstd-[0-9a-f]{16}|lib(stdc\+\+|c\+\+(abi)?|gcc_s|gfortran|quadmath|[gi]omp5?"
    r"|[atl]san|ubsan|clang_rt|jemalloc|tcmalloc\w*|mimalloc))[.-]"
)
# A project may give these names to libraries of its own. The system's also export a symbol or a version.
_SYSTEM_EXPORTS = {
    re.compile(r"lib(c|m|dl|rt|util|pthread|resolv)[.-]"): (cpu.GLIBC_VERSION, "__libc_start_main"),
    re.compile(r"lib(mvec|nss_\w+)[.-]"): ("GLIBC_2.22", "GLIBC_2.38", "GLIBC_PRIVATE"),
    re.compile(r"libffi[.-]"): ("ffi_call",),
    re.compile(r"libunwind[.-]"): ("_Unwind_Resume", "unw_backtrace"),
    re.compile(r"libomp5?[.-]"): ("__kmpc_fork_call",),
}
_INTERPRETER_LIBRARY = re.compile(
    r"/lib-dynload/|/debugpy/_vendored/|/(lib)?python\d?[\d.]*t?d?(\.so[\d.]*)?$"
)
_GLUE_LIBRARY = re.compile(
    r"/(_cffi_backend\.|libnanobind|libtvm_ffi\.|tvm_ffi/core\.|libboost_python)[^/]*$"
)

_LIBRARY_SOURCE = re.compile(
    r"^/usr/(include|lib/(gcc|llvm|clang))|/include/c\+\+/|/lib/(gcc|clang)/|/sysroot/usr/include/"
    r"|^/rustc/|^/rust/deps/|/\.rustup/|/include/python\d"
    r"|/\.?cargo/(registry|git)/|/registry/src/[^/]+-[0-9a-f]{16}/|/git/checkouts/[^/]+-[0-9a-f]{16}/"
    r"|/include/(pybind11|boost|eigen3|numpy|dlpack|tvm/ffi)/|/nanobind/(include|src|ext)/|/(tvm-ffi|tvm_ffi)/(src|include)/"
    r"|/torch/include/|/ATen/core/(boxing|dispatch)/|/c10/(util|macros)/|/torch/csrc/utils/python_arg_parser\."
    r"|/f2py/src/|/fortranobject\.[ch]$|-f2pywrappers2?\.f(90)?$"
)
# A well-known library, in one of the folders where projects keep copies. Its own checkout does not match.
_VENDORED_SOURCE = re.compile(
    r"/(third[-_]?party|3rd[-_]?party|vendor(ed)?|extern(als?)?|ext|_?deps|dependencies|subprojects|contrib|libs)/"
    r"(.*/)?(eigen|fmt|spdlog|boost|absl|abseil|nlohmann|rapidjson|simdjson|double-conversion|fast_float|xsimd"
    r"|xtensor|xtl|highway|sleef|pybind11|nanobind|googletest|gtest|catch2|glog|gflags|protobuf|flatbuffers|tsl"
    r"|robin[-_](map|hood)|dmlc|dlpack|cutlass|thrust|cub|tbb|onetbb|range-v3|cereal|zlib|zstd|lz4|xxhash)"
    r"([-_.]?v?\d[\w.]*|-(src|cpp|core))?/|/(include|src)/(unsupported/)?Eigen/(CXX11/)?src/",
    re.IGNORECASE,
)
_INTERPRETER_FOLDER = re.compile(r"(^|/)(Objects|Python|Modules|Parser|Include|Programs)(?=/)")
_GLUE_NAMESPACE = re.compile(
    r"(std|__gnu_cxx|__cxxabiv1|pybind11|nanobind|boost::python|tvm::ffi|c10::impl|swig|pyo3|core|alloc)::"
    r"|::|__rustc::|__rust_|torch::(PythonArg|FunctionSignature|FunctionParameter|PyWarningHandler)"
    r"|pyo3_ffi::|Eigen::|dynamo_|TVMFFI|operator (new|delete)"
)
# Functions that convert a call's arguments or its result. Projects write such functions for their own types.
_CONVERTER = re.compile(
    r"(pybind11|nanobind)::detail::\w+_caster\w*::|boost::python::converter::|torch::PythonArgs::"
    r"|tvm::ffi::(\w*Traits\w*|details::ArgValueWithContext)::|__pyx_convert_|_?PyArg_\w+$"
    r"|pyo3::impl_::extract_argument::"
)
_RUST_CONVERTER = re.compile(r"\b(FromPyObject|IntoPyObject|IntoPy|ToPyObject)\b")
_GENERATED = re.compile(
    r"__Pyx_|__pyx_(pw|tp|mp|sq|nb|getprop|setprop|specialmethod|pymod_create|convert)_"
    r"|_wrap_|SWIG_|Swig|swig::|\w+_swig(init|register)$|_cffi_|__tvm_ffi_|pybind11_exec_|nanobind_\w+_exec$"
    r"|_GLOBAL__|__static_initialization_and_destruction|__cxx_global_var_init|__clang_call_terminate"
    r"|(.*::)?(_FUN|__invoke)$|_(init|fini)$|frame_dummy|(de)?register_tm_clones|__do_global_dtors_aux"
    r"|f2py_(rout|init|setup|wrap)_|f2py(wrap|init)|cpython::|cfunc\."
    r"|(.*::)?(__pyo3_|_PYO3_DEF::|__PYO3_)|.*::(trampoline|__wrap)($|::)"
)
# An optimiser inlines a function into its PyO3 wrapper. Without debug information, that stands for it.
_PYO3_WRAPPER = re.compile(r"::__py(function|method)_")
# Lines that the compiler gives to code that nobody wrote: implicit members, and a binding's boilerplate.
_UNWRITTEN_LINE = re.compile(
    r"\s*((template\s*<.*>\s*)?(struct|class)\b[^(]*$|(PYBIND11|NB)_MODULE\b|TVM_(FFI_)?(DECLARE|DEFINE)_"
    r"|TVM_(FFI_)?DLL_EXPORT_\w+\([\w:, ]*\);"
    r"|.*\bUnsafeInit \w+\) :|#\[.*\]\s*$)"
)
# Inductor names a file by a hash, and its folder by the start of that.
_INDUCTOR_FILE = re.compile(r"/([a-z2-7]{2})/c\1[a-z2-7]{49}\.[\w.]+$")
_INDUCTOR_GLUE = ("kernel_py", "parse_arg")
_WORKER_ENTRY = re.compile(r"/multiprocessing/(spawn\.py:spawn_main|(forkserver|resource_tracker)\.py:main)$")


def is_interpreter(path: str) -> bool:
    """Whether a mapped file is CPython's program, its library or one of its own modules."""
    return bool(_INTERPRETER_LIBRARY.search(path))


def library_kind(path: str, exports: Callable[[str], object]) -> Kind:
    """The kind of a library's code where nothing else is known of it."""
    name = os.path.basename(path)
    if is_interpreter(path):
        return Kind.INTERPRETER
    if _SYSTEM_LIBRARY.match(name) or any(
        pattern.match(name) and any(map(exports, symbols)) for pattern, symbols in _SYSTEM_EXPORTS.items()
    ):
        return Kind.SYSTEM
    return Kind.GLUE if _GLUE_LIBRARY.search(path) else Kind.THIRD_PARTY


def is_library_source(path: str) -> bool:
    """Whether a file belongs to the toolchain, a package manager or a binding library."""
    return bool(_LIBRARY_SOURCE.search(path) or (path.endswith(".py") and is_installed(path)))


def is_own_source(file: str) -> bool:
    """Of a name in a line table, where `<built-in>` and the like are no files."""
    return not is_library_source(os.path.normpath(file)) and not file.endswith(">")


@functools.lru_cache(maxsize=1 << 14)
def _is_in_crate_copy(folder: str) -> bool:
    """`cargo vendor` leaves a checksum file in each crate that it copies."""
    parent = os.path.dirname(folder)
    return parent != folder and (
        os.path.isfile(f"{folder}/.cargo-checksum.json") or _is_in_crate_copy(parent)
    )


def is_vendored(path: str) -> bool:
    return bool(_VENDORED_SOURCE.search(path)) or (
        path.endswith(".rs") and _is_in_crate_copy(os.path.dirname(path))
    )


def is_f2py_module(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"auto-generated with f2py" in file.read(200)
    except OSError:
        return False


def cpython_tree(path: str) -> str | None:
    """The root of the CPython sources on this machine that a file belongs to, if it does."""
    roots = (path[: match.start()] for match in _INTERPRETER_FOLDER.finditer(path))
    return next(
        (root for root in roots if root[:1] == "/" and os.path.isfile(f"{root}/Include/Python.h")), None
    )


def is_inductors(path: str) -> bool:
    """Whether torch.compile has generated a wrapper, a kernel's source or its library."""
    return bool(_INDUCTOR_FILE.search(path))


def is_converter(function: str) -> bool:
    return bool(_CONVERTER.match(qualified(function, False)) or _RUST_CONVERTER.search(qualified(function)))


def is_unwritten_line(text: str) -> bool:
    return bool(_UNWRITTEN_LINE.match(text))


def is_glue_name(function: str) -> bool:
    return bool(_GLUE_NAMESPACE.match(qualified(function, False)))


def native_kind(
    library: Kind,
    function: str | None,
    file: str | None,
    has_user_source: bool,
    holds_interpreter: bool = False,
) -> Kind:
    """`holds_interpreter` is for a library or a host program that has the interpreter linked into it."""
    if library is not Kind.THIRD_PARTY:
        return Kind.USER if has_user_source and library is Kind.INTERPRETER else library
    name, file = qualified(function or "", False), file or ""
    if _GENERATED.match(name) or "thunk to " in (function or "") or (file and _PYO3_WRAPPER.search(name)):
        return Kind.GLUE
    if name in _INDUCTOR_GLUE and is_inductors(file):
        return Kind.GLUE
    if has_user_source:
        return Kind.GLUE if is_converter(function or "") else Kind.USER
    is_pythons = _INTERPRETER_FOLDER.search(file) if file else re.match(r"_?Py(?!Init_)[A-Z_]\w*$", name)
    if is_pythons and (holds_interpreter or cpython_tree(file)):
        return Kind.INTERPRETER
    if not name or is_glue_name(name) or is_converter(function or "") or is_library_source(file):
        return Kind.GLUE
    return Kind.GLUE if is_vendored(file) else Kind.THIRD_PARTY


def python_kind(file: str, rule: PythonRule) -> Kind:
    if is_debuggers(file):
        return Kind.INTERPRETER
    return Kind.USER if rule.is_users(file) else Kind.GLUE


def is_worker_command(file: str, callee_file: str, callee: str) -> bool:
    """Whether a frame is the `python -c` text that multiprocessing starts a process with."""
    return file == "<string>" and bool(_WORKER_ENTRY.search(f"{callee_file}:{callee}"))
