"""Kernels that say no, and unusual ways to load code."""

import subprocess

import pytest

from dap_proxy.arch import cpu
from tests.harness import toolchain
from tests.harness.client import SERVER
from tests.harness.markers import Source
from tests.harness.toolchain import PYTHON

CORE, SIMPLE = Source("core/core.cpp"), Source("core/simple.py")
APART, REBUILT = Source("restricted/apart.py"), Source("breakpoints/rebuilt.cpp")
LOADER = cpu.LOADER

one_backend = pytest.mark.backend("gdb")


def under(restriction):
    return [toolchain.executable("restrict", Source("restricted/restrict.cpp")) / "restrict", restriction]


@one_backend
def test_step_into_a_large_library_whose_pages_could_not_get_their_permission_back(debug, tmp_path):
    padding = tmp_path / "padding.cpp"
    # Each of these lines takes a few bytes of the line table, and page guards start at 512 kB.
    padding.write_text(
        'void padding() { asm(".rept 100000\\n.loc 1 1\\nnop\\n.loc 1 900\\nnop\\n.endr"); }\n'
    )
    python = toolchain.interpreter("3.11")
    built = toolchain.extension("core", CORE, padding, python=python)
    debug.run_to(SIMPLE.at("first"), SIMPLE, python=[*under("mdwe"), python], path=[built])

    assert debug.step_in().where == "core.cpp:compute"
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(SIMPLE, path=[built], python=python)


@one_backend
def test_without_executable_memory_native_breakpoints_go_on(debug, core):
    breakpoints = [SIMPLE.at("second"), CORE.at("compute_call")]
    debug.launch(SIMPLE, python=[*under("execmem"), PYTHON], path=core, breakpoints=breakpoints)

    assert debug.wait_stop().where == "core.cpp:compute_call"
    assert debug.places()[1] == "simple.py:first"
    assert debug.locals()["n"] == "20"
    assert "execmem" in debug.output(None)
    assert debug.finish() == 0


@one_backend
def test_a_kernel_that_forbids_changing_code_is_named_before_the_program_runs(new_debug, core):
    debug = new_debug(command=[*under("force_override"), *SERVER])

    assert "proc_mem.force_override" in debug.failed_launch(SIMPLE, path=core)
    assert debug.output() == ""


def test_a_session_needs_no_system_call_that_linux_4_18_lacks(new_debug, core):
    debug = new_debug(command=[*under("4.18"), *SERVER])
    debug.run_to(SIMPLE.at("first"), SIMPLE, path=core)

    assert debug.step_in().where == "core.cpp:compute"
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("restriction", "line"),
    [
        ("mdwe", "note  system: Memory cannot become executable"),
        ("execmem", "FAIL  system: A security policy denies"),
        ("force_override", "FAIL  system: The kernel does not let"),
        ("4.18", "note  system: There is no pidfd_open"),
    ],
)
def test_doctor_names_the_restriction(restriction, line):
    command = [*under(restriction), *SERVER, "doctor", "--python", "absent"]
    assert line in subprocess.run(command, capture_output=True, text=True).stdout


def test_python_started_through_the_loader(debug, core):
    debug.run_to(CORE.at("compute_call"), SIMPLE, python=[LOADER, PYTHON], path=core)

    assert debug.places() == ["core.cpp:compute_call", "simple.py:first", "simple.py:main"]
    assert debug.locals()["n"] == "20"
    assert debug.step_out().frame.name == "main"
    assert debug.finish() == 0


def test_library_from_dlmopen(debug):
    debug.run_to(REBUILT.at("work"), APART, toolchain.library("rebuilt", REBUILT) / "librebuilt.so")

    assert debug.locals()["sum"] == "21"
    assert debug.finish() == 0


@one_backend
def test_program_that_moves_to_another_network_namespace(debug):
    debug.run_to(APART.at("print"), APART, "network")

    assert debug.evaluate("result") == "0"
    assert debug.finish() == 0
