"""The same story on every supported interpreter, and refusal of the others by name."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source

CHAIN = Source("chain/chain.cpp")
RELAY = Source("chain/relay.py")

one_backend = pytest.mark.backend("gdb")


def pystack_frames(pid):
    """The frames in relay.py, innermost first. --no-block reads a process that is already traced."""
    report = toolchain.run(sys.executable, "-m", "pystack", "remote", "--no-block", "--no-color", str(pid))
    found = re.findall(r'\(Python\) File "(.*)", line (\d+), in (.*)', report)
    places = [(name, Place(Path(path), int(line))) for path, line, name in reversed(found)]
    return [f"{name} {place}" for name, place in places if place.path == RELAY.path]


def python_frames(debug):
    return [frame for frame in debug.stack() if " relay.py:" in frame]


def launch(debug, python, built_for, **keys):
    built = toolchain.pybind11_extension("chain", CHAIN, python=built_for)
    breakpoints = [RELAY.at("call"), CHAIN.at("apply_call"), RELAY.at("callback")]
    debug.launch(RELAY, python=python, path=[built], breakpoints=breakpoints, **keys)


@pytest.mark.parametrize("name", [*toolchain.VERSIONS, "debian"])
def test_python_then_cpp_then_callback(debug, name):
    python = toolchain.interpreter(name)
    launch(debug, python, python)
    callers = ["outer relay.py:call", "<module> relay.py:main"]
    native = ["chain::apply chain.cpp:apply_call", *callers]

    debug.wait_stop()
    assert debug.stack() == callers

    debug.resume()
    assert debug.stack() == native
    assert any("pybind11" in frame.name and frame.subtle for frame in debug.frames())
    assert debug.locals()["doubled"] == "40"
    expected = {"start": "20", "label": "'héllo'", "ratio": "1.0", "items": "[1, {'a': None}]"}
    assert debug.locals("outer") == expected
    assert python_frames(debug) == pystack_frames(debug.pid)

    debug.resume()
    assert debug.stack() == ["callback relay.py:callback", *native]
    assert debug.locals()["value"] == "40"
    assert debug.locals("chain::apply")["value"] == "20"

    assert debug.finish() == 0
    assert debug.output().startswith("41\n")
    assert debug.output("stderr") == ""


@pytest.mark.parametrize(
    "name", ["3.10", "3.12", "3.15", "debian", pytest.param("free-threaded", marks=pytest.mark.full)]
)
def test_steps_cross_the_boundary(debug, name):
    python = toolchain.interpreter(name)
    built = toolchain.pybind11_extension("chain", CHAIN, python=python)
    debug.run_to(RELAY.at("call"), RELAY, python=python, path=[built])

    assert debug.step_in().where == "chain.cpp:apply"
    assert debug.step_over().where == "chain.cpp:apply_call"
    assert debug.step_in().where == "relay.py:callback"
    assert debug.step_out().where == "chain.cpp:apply_call"
    assert debug.step_out().frame.name == "outer"
    assert debug.finish() == 0


def run_through(debug):
    stops = [debug.wait_stop(), debug.resume(), debug.resume()]
    assert [stop.where for stop in stops] == ["relay.py:call", "chain.cpp:apply_call", "relay.py:callback"]
    assert debug.finish() == 0
    return debug.output().splitlines()


@one_backend
def test_empty_venv_gets_none_of_the_servers_packages(debug, tmp_path):
    base, venv = toolchain.interpreter("3.12"), tmp_path / "venv"
    toolchain.run(base, "-m", "venv", "--without-pip", venv)

    launch(debug, venv / "bin/python", base)

    assert run_through(debug) == ["41", str(venv), "[]"]


@one_backend
def test_interpreter_behind_a_shim(debug, tmp_path):
    """Uses pyenv's own shim where pyenv provides the interpreter, and otherwise a script like it."""
    python = toolchain.interpreter("3.12")
    prefix = python.resolve().parents[1]
    shim = prefix.parents[1] / "shims/python3"
    if not (shutil.which("pyenv") and shim.exists()):
        shim = tmp_path / "python3"
        shim.write_text(f'#!/usr/bin/env bash\nexec "{python}" "$@"\n')
        shim.chmod(0o755)

    launch(debug, shim, python, env={"PYENV_VERSION": prefix.name})

    assert Path(run_through(debug)[1]).resolve() == prefix


@one_backend
@pytest.mark.parametrize(("name", "named"), [("3.9", "3.9"), ("pypy", "PyPy")])
def test_unsupported_interpreter_is_refused_by_name(debug, name, named):
    python = toolchain.interpreter(name)

    message = debug.failed_launch(RELAY, python=python).replace(str(python), "")

    assert named.lower() in message.lower()
    assert debug.output() == ""
