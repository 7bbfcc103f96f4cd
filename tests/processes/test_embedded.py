"""Interpreters that are embedded, wrapped or isolated, and programs that replace themselves."""

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.markers import Source

CORE = Source("core/core.cpp")
FAMILY = Source("processes/family.py")
HOST = Source("processes/host.cpp")
PLUGIN = Source("processes/plugin.py")

BOTH = [FAMILY.at("work"), CORE.at("compute_call")]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def host(kind, version):
    python = toolchain.interpreter(version)
    prefix = python.resolve().parents[1]
    library = prefix / f"lib/libpython{version}.so"
    linked = [f"-I{toolchain.python_include(python)}", str(library), f"-Wl,-rpath,{library.parent}"]
    flags = {
        "C API": linked,
        "pybind11": ["-DPYBIND11", f"-I{toolchain.package_file('pybind11', 'pybind11/include')}", *linked],
        "dlopen": [f'-DLIBPYTHON="{library}"'],
    }
    folder = toolchain.executable("host", HOST, flags=["-rdynamic", *flags[kind]])
    return {"executable": folder / "host", "python": None, "env": {"PYTHONHOME": str(prefix)}}


@pytest.mark.parametrize(
    ("kind", "version"),
    [("dlopen", "3.12"), full("C API", "3.10"), full("C API", "3.14"), full("pybind11", "3.11")],
)
def test_host_that_embeds_python(debug, kind, version):
    call = HOST.at("pybind11_call" if kind == "pybind11" else "call")
    debug.launch(None, PLUGIN, **host(kind, version), breakpoints=[HOST.at("main"), PLUGIN.at("first"), call])

    assert debug.wait_stop().where == "host.cpp:main"
    assert debug.evaluate("argc") == "2"
    assert debug.resume().where == "plugin.py:first"
    assert debug.places()[-1] == "host.cpp:run"
    assert debug.resume().frame.place == call
    assert debug.step_in().where == "plugin.py:plugin"
    assert debug.step_in().where == "host.cpp:scale"
    assert debug.places() == ["host.cpp:scale", "plugin.py:plugin", repr(call), "host.cpp:run"]
    assert debug.evaluate("n * 2", "plugin") == "14"
    assert debug.step_out().where == "plugin.py:plugin"
    assert debug.step_out().frame.place.path == HOST.path
    assert debug.finish() == 4
    assert debug.output() == "host got 22\n"


@pytest.mark.parametrize("version", ["3.11", "3.12", full("3.10"), full("3.13"), full("3.14")])
def test_host_that_starts_its_interpreter_twice(debug, version):
    plugin = Source("processes/plain_plugin.py")
    debug.launch(None, plugin, "2", **host("C API", version), breakpoints=[plugin.at("plugin")])

    assert debug.wait_stop().where == "plain_plugin.py:plugin"
    assert debug.locals() == {"n": "7"}
    assert debug.resume().where == "plain_plugin.py:plugin"
    assert debug.locals() == {"n": "7"}
    assert debug.finish() == 4
    assert debug.output() == "host got 22\n" * 2


@pytest.mark.arm64
@pytest.mark.parametrize("key", ["executable", "python"])
def test_host_that_is_built_for_branch_target_identification(debug, key, tmp_path):
    """The C library here is built without, so the breakpoint is on no landing pad."""
    python = toolchain.interpreter("3.12")
    prefix = python.resolve().parents[1]
    flags = ["-mbranch-protection=standard", "-nostartfiles", "-Wl,-z,force-bti", f"-Wl,-rpath,{prefix}/lib"]
    flags += [f"-I{toolchain.python_include(python)}", f"{prefix}/lib/libpython3.12.so"]
    program = toolchain.executable("host", Source("processes/bti_host.cpp"), flags=flags) / "host"
    keys = {"python": None, key: program, "env": {"PYTHONHOME": str(prefix)}}
    (script := tmp_path / "ask.py").write_text("import os; os.getppid(); print('done')")
    debug.launch(*[None] * (key == "executable"), script, **keys, breakpoints=["getppid"])

    assert "getppid" in debug.wait_stop().frame.name
    assert debug.finish() == 0
    assert debug.output() == "done\n"


def stops_in_both_languages(debug, first):
    assert first.where == "family.py:work"
    assert debug.resume().where == "core.cpp:compute_call"
    assert debug.places()[:2] == ["core.cpp:compute_call", "family.py:work"]
    assert debug.evaluate("n", "work") == "20"
    assert debug.finish() == 0
    assert debug.output() == "child 41\ndone child\n"
    assert debug.output("stderr") == ""


def wrapper(folder, last_lines):
    path = folder / "wrapper"
    path.write_text(f"#!/bin/sh\n{toolchain.PYTHON} -c pass\n{last_lines}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("launcher", ["env", full("env -i")])
def test_wrapper_script(debug, core, tmp_path, launcher):
    python = wrapper(tmp_path, f'exec {launcher} PYTHONPATH={core[0]} {toolchain.PYTHON} "$@"')
    debug.launch(FAMILY, "child", python=python, breakpoints=BOTH)

    stops_in_both_languages(debug, debug.wait_stop())
    assert not debug.client.child_sessions


@pytest.mark.full
def test_wrapper_script_without_exec_gets_a_child_session(debug, new_debug, core, tmp_path):
    children = Children(debug, new_debug, BOTH, each_stop(lambda child: child.stop.where))
    python = wrapper(tmp_path, f'{toolchain.PYTHON} "$@"\nexit 3')
    debug.launch(FAMILY, "child", python=python, path=core, breakpoints=BOTH)

    assert debug.wait_exit() == 3
    assert children.all() == [("family.py", ["family.py:work", "core.cpp:compute_call"])]


@pytest.mark.full
@pytest.mark.parametrize("option", ["-I", "-E", "-S"])
def test_interpreter_that_ignores_its_environment(debug, core, tmp_path, option):
    script = tmp_path / "main.py"
    script.write_text(
        f"import runpy, sys  # @first\nsys.path.append({str(core[0])!r})\n"
        f"runpy.run_path({str(FAMILY.path)!r}, None, '__main__')\n"
    )
    debug.launch(script, "child", pythonArgs=[option], stopOnEntry=True, breakpoints=BOTH)

    assert debug.wait_stop().where == "main.py:first"
    stops_in_both_languages(debug, debug.resume())


def test_program_that_replaces_itself(debug, core):
    debug.launch(FAMILY, "replace", path=core, breakpoints=BOTH)

    assert debug.wait_stop().where == "core.cpp:compute_call"
    assert debug.evaluate("n") == "1"
    stops_in_both_languages(debug, debug.resume())
    assert not debug.client.child_sessions


@pytest.mark.full
def test_program_that_replaces_itself_with_no_python(debug, core):
    debug.launch(FAMILY, "replace_with_shell", path=core, breakpoints=BOTH)

    assert debug.wait_exit() == 7
    assert debug.output() == "shell\n"
