"""Values in conditions, log messages and data breakpoints, after a step, and at the first NaN."""

import os
import re
import signal
import sys

import pytest

from dap_proxy.process import procfs
from tests.harness import toolchain
from tests.harness.hangs import running
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.story import Breakpoint
from tests.harness.views import refusal

KERNEL = Source("values/kernel.cpp")
USE = Source("values/use_kernel.py")
TYPED = Source("cython/typed.pyx")
C_RULES = Source("cython/c_rules.pyx")


def kernel():
    return str(toolchain.library("kernel", KERNEL, flags=["-fopenmp"]) / "libkernel.so")


def test_python_and_views_in_conditions_and_log_messages(debug):
    logs = {
        "py numpy.isnan(out[at])": "nan {at} {py all[:2]} {py str(factor) + x} {data,2} {py out}",
        "py data[at] > limit": "large {at}",
        "squares[at] == 4": "square {squares}",
        "(float)half > 3 && at < 3": "half {half}",
    }
    logpoints = [Breakpoint(KERNEL.at("scaled"), condition, log=log) for condition, log in logs.items()]
    debug.launch(USE, kernel(), "scale", breakpoints=logpoints)

    assert debug.wait_exit() == 0
    assert sorted(debug.output("console").splitlines()) == [
        "half 4",
        "large 3",
        "nan 2 [2.0, 4.0] 2.0the script's float64 (2,) cpu min=2.0 max=4.0 mean=3 nan=0 inf=0 [2.0, 4.0] "
        "float64 (4,) cpu min=2.0 max=4.0 mean=3.33333 nan=1 inf=0 [2.0, 4.0, nan, 4.0]",
        "square {[0] = 0, [1] = 1, [2] = 4, [3] = 9}",
    ]
    assert debug.output() == toolchain.undebugged(USE, kernel(), "scale")


@pytest.mark.parametrize("condition", ["squares[at] == 4", "(float)half == 4", "py at == 2"])
def test_a_condition_that_has_its_line_to_itself(debug, condition):
    debug.run_to(Breakpoint(KERNEL.at("scaled"), condition), USE, kernel(), "scale")

    assert debug.evaluate("at") == "2"
    assert debug.evaluate("py squares, half") == "({0: 0, 1: 1, 2: 4, 3: 9}, 4.0)"
    assert "cannot be given" in refusal(debug, "py this")
    assert debug.finish() == 0


def test_a_worker_sees_the_call_that_it_works_for(debug):
    stop = debug.run_to(Breakpoint(KERNEL.at("worker"), "worker == 1"), USE, kernel(), "share")

    assert stop.thread != debug.pid
    assert debug.places()[-3:-1] == ["kernel.cpp:share", "use_kernel.py:share"]
    assert debug.evaluate("py x, captured, worker, label") == "(5, 6, 1, 'mine')"
    assert debug.locals("share")["x"] == "5"
    assert debug.finish() == 0


def test_step_out_shows_what_was_returned(debug):
    expected = {
        "whole": "-3",
        "real": "2.5",
        "mixed": "{x = 1, y = 2, count = 3}",
        "text": '"word"',
        "owner": "{held = 4 (use count 1)}",
        "maybe": "5",
        "place": "6",
        "copied": "{x = 7.5}",
        "nothing": None,
    }
    debug.launch(USE, kernel(), "returns", breakpoints=[*map(KERNEL.at, expected)])
    debug.wait_stop()

    for name, text in expected.items():
        assert debug.stop.where == f"kernel.cpp:{name}"
        debug.step_out()
        assert debug.locals().get(f"(return) {name}") == text
        debug.resume() if text else debug.finish()


@pytest.mark.parametrize("first", ["1", "2"], ids=["return", "throw"])
def test_a_data_breakpoint_ends_with_its_function(debug, first):
    debug.run_to(KERNEL.at("total"), USE, kernel(), "count", first)
    debug.set_breakpoints(KERNEL)
    watch = debug.client.request("dataBreakpointInfo", {"name": "total", "frameId": debug.frame().id})
    debug.client.request("setDataBreakpoints", {"breakpoints": [{"dataId": watch["dataId"]}]})

    assert debug.resume().reason == "data breakpoint"
    assert debug.evaluate("total") == first
    assert debug.finish() == 0
    assert "has returned" in debug.client.events("breakpoint")[-1]["breakpoint"]["message"]


def test_expressions_in_a_pyx_frame_are_cythons(debug):
    place = Source(toolchain.cythonized(TYPED)).at("item")
    code = "import numpy, typed; other = LIMIT = 99; typed.visit(['a', 2, 3], numpy.arange(6.).reshape(2, 3))"
    debug.run_to(Breakpoint(place, "item == 2"), code=code, path=[toolchain.cython_extension("typed", TYPED)])
    expected = {
        "item": "2",
        "index // 2, index / 2, not index == 3, -9 < index < 0": "(-4, -3.5, True, True)",
        "numbers[numbers.size() - 1] + numbers.empty()": "5",
        "LIMIT + hidden": "42",
        "counter.count + len(items)": "8",
        "counter.label.upper()": "'FIVE'",
        "triple[-index - 5] + point.y": "3.5",
        "table[1, 2] + row[0] + row.shape[0]": "11.0",
        "row": "float64 (3,) cpu min=3.0 max=5.0 mean=4 nan=0 inf=0 [3.0, 4.0, 5.0]",
    }

    assert {text: debug.evaluate(text) for text in expected} == expected
    assert "other" in refusal(debug, "other")
    assert "Python object" in refusal(debug, "item = 3")
    assert debug.finish() == 0


def test_operators_on_c_values_give_what_cython_prints(debug):
    built, source = toolchain.cython_extension("c_rules", C_RULES), Source(toolchain.cythonized(C_RULES))
    debug.run_to(source.at("end"), code="import c_rules; c_rules.compare(b'hi')", path=[built])
    debug.wait_output("True)\n")
    texts = re.findall(r"print\((\(.*?\))(?:, flush=True)?\)\n", C_RULES.path.read_text())

    assert [debug.evaluate(text) for text in texts] == debug.output().splitlines()


@pytest.mark.arm64
def test_without_traps_the_nan_filter_says_so_and_watches_numpy(debug):
    debug.launch(USE, kernel(), "invalid", exceptions=["nan"], subProcess=False)

    assert "NumPy's divide" in debug.wait_stop().event["description"]
    assert debug.output("console").count("but not your native code") == 1
    assert debug.finish() == 0


@pytest.mark.x86_64
def test_the_first_nan_of_each_line(debug):
    debug.launch(USE, kernel(), "invalid", exceptions=["nan"], subProcess=False)

    assert "zero by zero" in debug.wait_stop().event["description"]
    assert debug.stop.where == "kernel.cpp:divide"
    assert debug.evaluate("py zero * float('inf')") == "nan"
    assert debug.resume().thread != debug.pid
    assert debug.places()[0] == "kernel.cpp:log"
    assert "NumPy's divide" in debug.resume().event["description"]
    assert debug.stop.where == "use_kernel.py:numpy"
    assert debug.evaluate("made") == "nan"
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(USE, kernel(), "invalid")


@pytest.mark.x86_64
@pytest.mark.backend("gdb")
def test_a_million_nans_do_not_hold_the_program_up(debug):
    debug.launch(USE, kernel(), "many_nans", exceptions=["nan"])

    assert debug.wait_stop().where == "kernel.cpp:many"
    assert debug.finish() == 0
    assert debug.output() == "nan\n" and "not watched until the next stop" in debug.output("console")


@pytest.mark.x86_64
@pytest.mark.parametrize("victim", ["proxy", pytest.param("debugger", marks=pytest.mark.full)])
def test_an_attached_program_outlives_a_kill_while_it_traps(debug, victim):
    with running(toolchain.PYTHON, USE, kernel(), "nans_on_request") as process:

        def ask():
            print(file=process.stdin, flush=True)
            return process.stdout.readline()

        assert ask() == "nan\n"
        debug.start("attach", debug.configuration(python=None, processId=process.pid), exceptions=["nan"])
        wait_for(
            lambda: int(procfs.status(process.pid, "SigCgt")[0], 16) >> signal.SIGFPE - 1 & 1, "the handler"
        )
        wait_for(lambda: procfs.stat(process.pid).state == "S", "the program to run")
        tracer = int(procfs.status(process.pid, "TracerPid")[0])
        os.kill(debug.client.process.pid if victim == "proxy" else tracer, signal.SIGKILL)
        wait_for(lambda: procfs.status(process.pid, "TracerPid") == ["0"], "the detach")
        assert ask() == "nan\n"


@pytest.mark.x86_64
def test_an_integer_division_still_crashes_under_the_filter(debug):
    debug.launch(USE, kernel(), "divide_integers", exceptions=["nan"])

    stop = debug.wait_stop()
    assert (stop.where, stop.event["text"]) == ("kernel.cpp:quotient", "SIGFPE")
    assert "an integer division by zero" in stop.event["description"]
    assert debug.finish() == 128 + signal.SIGFPE


@pytest.mark.x86_64
def test_the_command_line_reports_the_first_nan():
    report = toolchain.run(
        sys.executable,
        "-m",
        "dap_proxy",
        "run",
        "--nan",
        "--python",
        toolchain.PYTHON,
        USE,
        kernel(),
        "invalid",
    )

    assert report.count("Stopped by NaN") == 3 and "NumPy's divide" in report


@pytest.mark.backend("gdb")
def test_copy_value_leaves_nothing_out_of_a_python_container(debug):
    debug.run_to(USE.at("share"), USE, kernel(), "share")
    nested = "[{'key': [[list(range(500))]]}, 'x' * 5000]"

    assert debug.evaluate(nested, context="clipboard") == repr(eval(nested))
    assert debug.evaluate("numpy.array([None, 'a'])") == "object (2,) cpu [None, 'a']"
    assert debug.evaluate("numpy.array(['é', ''], 'T')") == "StringDType (2,) cpu ['é', '']"


@pytest.mark.x86_64
def test_the_filter_is_switched_at_a_stop_and_a_step_passes_the_nan(debug):
    debug.run_to(USE.at("native"), USE, kernel(), "invalid", subProcess=False)
    debug.client.request("setExceptionBreakpoints", {"filters": ["nan"]})

    assert debug.step_over().where == "kernel.cpp:divide"
    debug.step_over()
    assert debug.evaluate("sum") == "nan"
    debug.client.request("setExceptionBreakpoints", {"filters": []})
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(USE, kernel(), "invalid")
