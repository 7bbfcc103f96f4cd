"""Until the user stops it, a program cannot tell that it is being debugged."""

import ast
import subprocess
import sys

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import TIMEOUT
from tests.harness.ctypes_calls import library
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

PRESENCE = Source("transparency/presence.py")
RUNTIME = Source("transparency/runtime.cpp")
COVERED = Source("transparency/covered.py")
PROFILED = Source("transparency/profiled.py")
GREEN = Source("transparency/green.py")

one_backend = pytest.mark.backend("gdb")


@one_backend
@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_no_module_thread_descriptor_or_wrapper_shows(debug, new_debug, version):
    python = toolchain.interpreter(version)
    Children(debug, new_debug, [PRESENCE.at("never")], each_stop(repr))
    debug.launch(
        PRESENCE, "footprint", python=python, breakpoints=[PRESENCE.at("never")], exceptions=["uncaught"]
    )

    assert debug.wait_exit() == 0
    plain = ast.literal_eval(toolchain.undebugged(PRESENCE, "footprint", python=python))
    assert "ZeroDivisionError" in "".join(plain["console"])
    assert ast.literal_eval(debug.output()) == plain
    assert debug.output("stderr") == ""


@one_backend
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
def test_threads_that_share_a_cell_lose_no_update(debug, version):
    breakpoints = [Breakpoint(PRESENCE.at("locked"), "turn < 0 and total"), PRESENCE.at("unreached")]
    debug.launch(PRESENCE, "shared_cell", python=toolchain.interpreter(version), breakpoints=breakpoints)

    assert debug.wait_exit() == 0
    assert debug.output() == "40000\n"


@one_backend
@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_a_compiler_in_the_evaluator_sees_only_the_programs_frames(debug, version):
    python = toolchain.interpreter(version)
    path = [toolchain.extension("compiler", Source("transparency/compiler.cpp"), python=python)]
    debug.run_to(PRESENCE.at("compiled"), PRESENCE, "compiled", python=python, path=path)

    assert debug.locals()["number"] == "1"
    assert debug.evaluate("helper(number)") == "2"
    debug.step_over()
    assert debug.finish() == 0
    assert debug.output() == "['presence.py', 'presence.py']\n"


@pytest.mark.parametrize(("milliseconds", "result"), [("-1", "[1]\n"), ("300", "[0]\n")])
def test_a_native_wait_outlasts_children_libraries_and_conditions(debug, milliseconds, result):
    never = Breakpoint(RUNTIME.at("pass_by"), "value < 0")
    debug.launch(
        PRESENCE, "waiting_thread", library(RUNTIME), milliseconds, breakpoints=[never], subProcess=False
    )

    assert debug.wait_exit() == 0
    assert debug.output() == result


@one_backend
@pytest.mark.parametrize("version", ["3.10", "3.11"])
def test_thread_local_storage_does_not_halt_the_program(debug, version):
    python = toolchain.interpreter(version)
    debug.launch(
        PRESENCE, "thread_storage", library(RUNTIME), python=python, breakpoints=[PRESENCE.at("never")]
    )

    assert debug.wait_exit() == 0
    # Each halt is a voluntary context switch.
    assert int(debug.output()) < 30


def test_a_child_that_becomes_another_program_is_let_go(debug, new_debug):
    children = Children(debug, new_debug, story=each_stop(repr))
    debug.launch(PRESENCE, "foreign_child")

    assert debug.wait_exit() == 0
    assert children.that_stopped() == []
    assert debug.output() == "TracerPid:\t0\n"


@one_backend
def test_a_program_without_a_free_descriptor_stops(debug):
    debug.run_to(PRESENCE.at("exhausted"), PRESENCE, "no_descriptors")

    assert debug.finish() == 0
    assert debug.output() == "32\n"


@one_backend
def test_a_program_can_enter_a_user_namespace_which_needs_a_single_thread(debug):
    debug.run_to(PRESENCE.at("inside"), PRESENCE, "new_namespace")

    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(PRESENCE, "new_namespace")


@one_backend
@each_engine
def test_pdb_without_input_stops_in_the_editor(debug, python):
    debug.launch(PRESENCE, "set_trace", python=toolchain.interpreter(python))

    assert debug.wait_stop().where == "presence.py:set_trace"
    assert debug.set_variable("value", "2") == "2"
    assert debug.resume().where == "presence.py:helper"
    assert debug.finish() == 0
    assert debug.output() == "2\n"


@one_backend
def test_pdb_with_input_is_left_alone(debug):
    debug.launch(PRESENCE, "scripted_pdb", breakpoints=[PRESENCE.at("never")])

    assert debug.wait_exit() == 0
    assert debug.output() == toolchain.undebugged(PRESENCE, "scripted_pdb")


@one_backend
@each_engine
def test_a_console_call_may_need_another_thread(debug, python):
    debug.run_to(PRESENCE.at("pool"), PRESENCE, "pool", python=toolchain.interpreter(python))

    assert debug.evaluate("workers.submit(double, 21).result()", context="repl") == "42"
    assert debug.finish() == 0


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_subinterpreter_runs_with_native_breakpoints_and_both_stacks(debug, version):
    breakpoints = [RUNTIME.at("pass_by"), PRESENCE.at("main_again")]
    python = toolchain.interpreter(version)
    debug.launch(PRESENCE, "subinterpreter", library(RUNTIME), python=python, breakpoints=breakpoints)

    assert debug.wait_stop().where == "runtime.cpp:pass_by"
    assert debug.stack()[:4] == [
        "pass_by runtime.cpp:pass_by",
        "inner",
        "<module>",
        "subinterpreter presence.py:outer",
    ]
    assert "sub-interpreter" in debug.locals("inner")["[read from memory]"]
    assert "Python breakpoints and steps do not stop" in debug.output("console")
    assert debug.resume().where == "presence.py:main_again"
    assert debug.finish() == 0
    assert debug.output() == "2\nmain again\n"


@one_backend
@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_interpreters_with_their_own_gil_run(debug, version):
    debug.run_to(
        PRESENCE.at("after_isolated"),
        PRESENCE,
        "isolated_interpreters",
        python=toolchain.interpreter(version),
    )

    assert debug.finish() == 0
    assert debug.output() == "inside\ninside\nmain again\n"


@one_backend
@pytest.mark.parametrize("tracer", [[], ["--timid"]], ids=["in C", "in Python"])
def test_breakpoints_and_coverage_work_together(debug, tmp_path, tracer):
    debug.launch(
        None, "run", *tracer, COVERED, module="coverage", cwd=tmp_path, breakpoints=[COVERED.at("work")]
    )

    assert debug.wait_stop().where == "covered.py:work"
    assert debug.step_over().where == "covered.py:some"
    assert debug.resume().thread == debug.pid
    assert debug.finish() == 0
    assert debug.output("stderr") == ""
    report = toolchain.run(sys.executable, "-m", "coverage", "report", "--show-missing", cwd=tmp_path)
    assert next(line for line in report.splitlines() if "covered.py" in line).endswith(
        f" {COVERED.at('none').line}"
    )


@one_backend
@each_engine
def test_a_trace_function_in_c_outlasts_a_look_at_the_variables(debug, python):
    debug.run_to(PROFILED.at("work"), PROFILED, python=toolchain.interpreter(python))

    assert debug.locals()["total"] == "1"
    assert debug.finish() == 0
    assert debug.output() == "[1, 2, 3]\n"


def step_through_a_greenlet(debug):
    assert debug.wait_stop().where == "green.py:sleep"
    assert debug.step_over().where == "green.py:double"
    assert debug.evaluate("number + 1") == "2"
    assert debug.finish() == 0


def test_gevent_keeps_its_subprocesses_and_steps(debug, new_debug):
    Children(debug, new_debug, story=each_stop(repr))
    debug.launch(GREEN, breakpoints=[GREEN.at("sleep")])

    step_through_a_greenlet(debug)
    assert debug.output() == "child\n2\n"


def test_attach_after_gevent_has_patched_everything(debug, new_debug):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([toolchain.PYTHON, GREEN, "wait"], **streams) as program:
        try:
            assert program.stdout.readline() == "waiting\n"
            Children(debug, new_debug, story=each_stop(repr))
            debug.start(
                "attach", debug.configuration(python=None, processId=program.pid), [GREEN.at("sleep")]
            )
            print(file=program.stdin, flush=True)

            step_through_a_greenlet(debug)
            assert program.communicate(timeout=TIMEOUT)[0] == "child\n2\n"
        finally:
            program.kill()


@one_backend
def test_a_programs_own_debugpy_starts_after_a_stop_and_a_detach(debug, tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(
        "import sys\nprint(flush=True)\ninput()\nnumbers = [1]\nprint(numbers)  # @stop\n"
        "print([name for name in sys.modules if 'pydev' in name])\n"
        "import debugpy\nprint(debugpy.listen(('127.0.0.1', 0), in_process_debug_adapter=True)[0])\n"
    )
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([toolchain.PYTHON, "-Xfrozen_modules=off", script], **streams) as program:
        try:
            program.stdout.readline()
            debug.start(
                "attach", debug.configuration(python=None, processId=program.pid), [Source(script).at("stop")]
            )
            print(file=program.stdin, flush=True)
            debug.wait_stop()
            assert debug.locals()["numbers"] == "[1]"
            debug.client.request("disconnect", {})

            assert program.communicate(timeout=TIMEOUT)[0] == "[1]\n[]\n127.0.0.1\n"
        finally:
            program.kill()


@one_backend
@pytest.mark.parametrize("is_following", [True, False])
@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_a_child_gets_the_environment_that_it_would_get(debug, new_debug, version, is_following):
    program, python = Source("transparency/inherits.py"), toolchain.interpreter(version)
    Children(debug, new_debug, [], each_stop(repr))
    debug.launch(program, python=python, subProcess=is_following, env={"PYTHONUNBUFFERED": None})

    assert debug.wait_exit() == 0
    assert debug.output() == "pear False False\n"


@one_backend
@each_engine
def test_an_audit_hook_hears_nothing_from_a_file_without_breakpoints(debug, python):
    code = (
        "import sys\nheard = []\nsys.addaudithook(lambda event, _: heard.append(event))\nx = 1\nprint(heard)"
    )
    debug.launch(code=code, python=toolchain.interpreter(python), breakpoints=[PRESENCE.at("never")])

    assert debug.wait_exit() == 0
    assert debug.output() == "[]\n"
