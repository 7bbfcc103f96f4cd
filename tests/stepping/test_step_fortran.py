"""Breakpoints, steps and frames in Fortran, called through ctypes and through f2py."""

from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.toolchain import PYTHON, run, tool

GRID = Source("fortran/grid.f90")
FORTRAN = ["-g", "-O0", "-fPIC", "-shared", GRID]


def with_ctypes(folder: Path) -> None:
    run(tool("gfortran"), *FORTRAN, "-o", "libgrid.so", cwd=folder)


def with_f2py(folder: Path) -> None:
    run(PYTHON, "-m", "numpy.f2py", "-m", "grid", GRID, cwd=folder)
    runtime = toolchain.package_file("numpy", "numpy/f2py/src")
    includes = runtime, toolchain.package_file("numpy", "numpy/_core/include"), toolchain.python_include()
    generated = [*folder.glob("grid*"), runtime / "fortranobject.c"]
    run(tool("gfortran"), *FORTRAN, *generated, *(f"-I{it}" for it in includes), "-o", "grid.so", cwd=folder)


def built(binding) -> tuple[Source, list[Path]]:
    name = binding.__name__
    folder = toolchain.cached(f"grid-{name}", [GRID], [FORTRAN, PYTHON], binding)
    return Source(f"fortran/{name}.py"), [folder]


@pytest.mark.parametrize("binding", [with_ctypes, with_f2py])
def test_steps_go_by_statements(debug, binding):
    program, path = built(binding)
    debug.run_to(program.at("call"), program, path=path)

    assert debug.step_in().where == "grid.f90:norm"
    assert [debug.step_over().where for _ in range(3)] == ["grid.f90:outer", "grid.f90:inner", "grid.f90:add"]
    assert debug.step_in().where == "grid.f90:square"
    below = f"<module> {program.at('call')}"
    assert debug.stack() == ["geometry::square grid.f90:square", "norm grid.f90:add", below]
    assert debug.step_out().where == "grid.f90:add"
    assert debug.step_out().frame.place in (program.at("call"), program.at("after"))
    assert debug.finish() == 0
    assert debug.output() == "55.0\n"


@pytest.mark.parametrize("name", ["square", "geometry::square"])
def test_breakpoints_take_fortrans_names_and_wait_for_the_array_bounds(debug, name):
    program, path = built(with_ctypes)
    debug.launch(program, path=path, breakpoints=["NORM", name, GRID.at("add")])

    assert debug.wait_stop().where == "grid.f90:norm"
    assert debug.resume().where == "grid.f90:add"
    assert debug.resume().where == "grid.f90:square"
