"""Core files that the kernel has written. These need the pattern `core` in /proc/sys/kernel/core_pattern."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.harness import toolchain
from tests.harness.toolchain import IS_ARM
from tests.harness.trouble import CRASH, CRASH_CALLERS, FAULTS, TRAP_SIGNAL, exception_info, faults, focus


def dump(folder, case, path, python=toolchain.PYTHON):
    env = {**os.environ, "PYTHONPATH": str(path[0])}
    subprocess.run([python, CRASH, case, "core"], cwd=folder, env=env, capture_output=True)
    cores = list(folder.glob("core*"))
    assert cores, "no core file was written: run sudo sysctl kernel.core_pattern=core"
    return cores[0]


def open_core(debug, core, **keys):
    debug.start("attach", debug.configuration(coreDumpPath=core, python=None, **keys))
    return debug.wait_stop()


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(each, marks=pytest.mark.full) for each in ("3.10", "3.15", "debian"))]
)
def test_core_shows_both_stacks_and_is_read_only(debug, tmp_path, version):
    python = toolchain.interpreter(version) if version else toolchain.PYTHON
    stop = open_core(debug, dump(tmp_path, "segv", faults(python=python), python))

    assert stop.reason == "exception"
    assert exception_info(debug)["description"].endswith("nothing is mapped at address 0x40")
    assert debug.threads() == {stop.thread: "MainThread [holds the GIL]"}
    assert debug.places() == ["faults.cpp:segv", "faults.cpp:segv_call", *CRASH_CALLERS]
    assert debug.locals()["value"] == "7"
    assert debug.evaluate("record.balance + value", "segv") == "107"
    assert debug.locals("provoke").items() >= {"label": "'héllo'", "sizes": "[1, 2.5]"}.items()
    assert debug.output(None) == ""

    pc, scope = stop.frame.raw["instructionPointerReference"], debug.scopes()["Locals"]["variablesReference"]
    listing = debug.client.request("disassemble", {"memoryReference": pc, "instructionCount": 1})
    assert listing["instructions"][0]["instruction"].startswith("str" if IS_ARM else "mov")
    for command, arguments in [
        ("continue", {"threadId": stop.thread}),
        ("next", {"threadId": stop.thread}),
        ("setVariable", {"variablesReference": scope, "name": "value", "value": "1"}),
        ("writeMemory", {"memoryReference": pc, "data": "AA=="}),
    ]:
        assert "read-only" in debug.client.refusal(command, arguments)
    assert debug.places()[0] == "faults.cpp:segv"


@pytest.mark.full
def test_core_of_builtin_trap(debug, tmp_path):
    stop = open_core(debug, dump(tmp_path, "builtin_trap", faults()))

    assert (stop.where, exception_info(debug)["exceptionId"]) == ("faults.cpp:builtin_trap", TRAP_SIGNAL.name)


@pytest.mark.full
def test_core_of_an_abort_whose_library_has_moved(debug, tmp_path):
    built = shutil.copytree(faults()[0], tmp_path / "built")
    core = dump(tmp_path, "failed_assert", [built])

    open_core(debug, core, additionalSOLibSearchPath=str(built.rename(tmp_path / "moved")))

    assert "Assertion `value < 0' failed" in exception_info(debug)["description"]
    assert debug.places() == ["faults.cpp:failed_assert", *CRASH_CALLERS]
    assert debug.locals(focus(debug))["value"] == "7"


@pytest.mark.full
def test_cores_that_cannot_be_trusted_say_so(new_debug, tmp_path):
    built = shutil.copytree(faults()[0], tmp_path / "built")
    core = dump(tmp_path, "segv", [built])
    shutil.copy(faults(compiler=toolchain.GCC_O2)[0] / "faults.so", built)
    rebuilt, cut, wrong = new_debug(), new_debug(), new_debug()

    open_core(rebuilt, core)
    assert "faults.so has changed since the core was written" in rebuilt.output(None)

    os.truncate(core, core.stat().st_size // 2)
    open_core(cut, core)
    assert "cut short" in cut.output(None)

    wrong.initialize()
    assert "core file" in wrong.client.refusal("attach", wrong.configuration(coreDumpPath=CRASH))


@pytest.mark.full
def test_run_prints_a_core(backend, tmp_path):
    core = dump(tmp_path, "failed_assert", faults())
    command = [sys.executable, "-m", "dap_proxy", "run", "--backend", backend, "--core", core]

    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    places = [FAULTS.at("failed_assert"), CRASH.at("provoke"), CRASH.at("main")]
    positions = [done.stdout.find(f"{place.path.name}:{place.line}") for place in places]
    assert -1 < positions[0] < positions[1] < positions[2], done.stdout + done.stderr
    assert "SIGABRT" in done.stdout
    assert "Assertion `value < 0' failed" in done.stdout
