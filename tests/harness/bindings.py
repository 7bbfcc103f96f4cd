"""One small library behind each binding, built from tests/programs/bindings."""

from collections.abc import Callable
from pathlib import Path

import attrs

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.toolchain import Compiler

SHAPES = Source("bindings/shapes.cpp")
PLAIN = Source("bindings/plain.cpp")


@attrs.frozen
class Built:
    path: list[Path]
    native: Source  # holds the bound functions
    loader: str = "module"  # a function of bindings/loaders.py


def capi(compiler: Compiler) -> Built:
    source = Source("bindings/with_capi.cpp")
    return Built([toolchain.extension("shapes", source, compiler=compiler)], source)


def pybind11(compiler: Compiler) -> Built:
    sources = Source("bindings/with_pybind11.cpp"), SHAPES
    return Built([toolchain.pybind11_extension("shapes", *sources, compiler=compiler)], SHAPES)


def nanobind(compiler: Compiler) -> Built:
    sources = Source("bindings/with_nanobind.cpp"), SHAPES
    return Built([toolchain.nanobind_extension("shapes", *sources, compiler=compiler)], SHAPES)


def cython(compiler: Compiler) -> Built:
    source = Source("bindings/shapes.pyx")
    built = toolchain.cython_extension("shapes", source, compiler=compiler)
    return Built([built], Source(toolchain.cythonized(source)))


def swig(compiler: Compiler) -> Built:
    """SWIG's default: each call passes through a generated Python proxy."""
    interface = Source("bindings/with_swig.i")
    return Built(toolchain.swig_extension("shapes", interface, SHAPES, compiler=compiler), SHAPES)


def swig_builtin(compiler: Compiler) -> Built:
    interface = Source("bindings/with_swig.i")
    path = toolchain.swig_extension("shapes", interface, SHAPES, compiler=compiler, options=["-builtin"])
    return Built(path, SHAPES)


def ctypes(compiler: Compiler) -> Built:
    return Built([toolchain.library("plain", PLAIN, compiler=compiler)], PLAIN, "ctypes")


def cffi_abi(compiler: Compiler) -> Built:
    return attrs.evolve(ctypes(compiler), loader="cffi_abi")


def cffi_api(compiler: Compiler) -> Built:
    emit = Source("bindings/emit_cffi.py")
    sources = [emit, Source("bindings/loaders.py")]
    folder = toolchain.cached(
        "shapes-cffi", sources, toolchain.PYTHON, lambda into: toolchain.run(toolchain.PYTHON, emit, cwd=into)
    )
    return Built(
        [toolchain.extension("shapes", folder / "shapes.cpp", PLAIN, compiler=compiler)], PLAIN, "cffi_api"
    )


def ufunc(compiler: Compiler) -> Built:
    source = Source("bindings/with_ufunc.cpp")
    flags = [f"-I{toolchain.package_file('numpy', 'numpy/_core/include')}"]
    return Built([toolchain.extension("shapes", source, compiler=compiler, flags=flags)], source)


def tvm_ffi_flags() -> list[str]:
    root = toolchain.package_file("apache-tvm-ffi", "tvm_ffi")
    return [f"-I{root}/include", f"-L{root}/lib", "-ltvm_ffi", f"-Wl,-rpath,{root}/lib"]


def tvm_ffi(compiler: Compiler) -> Built:
    source, flags = Source("bindings/with_tvm_ffi.cpp"), tvm_ffi_flags()
    return Built([toolchain.library("plain", source, compiler=compiler, flags=flags)], source, "tvm_ffi")


def rust(compiler: Compiler) -> Built:
    """Only the compiler's optimisation level applies."""
    source = Source("bindings/plain.rs")
    return Built([toolchain.rust_library("plain", source, compiler.optimization)], source, "ctypes")


Binding = Callable[[Compiler], Built]
