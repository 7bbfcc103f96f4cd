"""A step never harms the program.

Each case runs on a small library, and on one of 100,000 functions, where a step relies on page protection.
"""

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.markers import Source
from tests.harness.processes import wait_gone

HARM = Source("harm/harm.cpp")
CASES = Source("harm/cases.py")

SEGFAULT = 128 + 11


@pytest.fixture(params=["small", "huge"])
def path(request):
    padding = [toolchain.padding()] if request.param == "huge" else []
    return [toolchain.extension("harm", HARM, flags=["-fopenmp", *padding])]


def work_on_this_thread(debug, caller):
    """Step through `harm.work(7)`, which other threads may be running too."""
    stops = [debug.step_in(), debug.step_over(), debug.step_in()]
    assert [stop.where for stop in stops] == ["harm.cpp:work", "harm.cpp:work_call", "harm.cpp:triple"]
    assert debug.locals()["value"] == "7"

    stops += [debug.step_out(), debug.step_out()]
    assert [stop.frame.name for stop in stops[3:]] == ["work", caller]
    assert {(stop.reason, stop.thread) for stop in stops} == {("step", debug.pid)}


def test_other_threads_in_the_library_keep_their_signal_state(debug, path):
    debug.run_to(CASES.at("threads_sleep"), CASES, "native_threads", path=path)

    assert debug.step_in().where == "cases.py:threads_work"
    work_on_this_thread(debug, "native_threads")

    assert debug.finish() == 0
    assert debug.output() == "21 0 True\n"
    starts, ends = debug.client.events("progressStart"), debug.client.events("progressEnd")
    assert sorted(one["progressId"] for one in starts) == sorted(one["progressId"] for one in ends)


def test_a_busy_python_thread_competes_for_the_gil(debug, path):
    debug.run_to(CASES.at("busy_work"), CASES, "busy_thread", path=path)

    work_on_this_thread(debug, "busy_thread")

    assert debug.finish() == 0
    assert debug.output() == "21\n"


def test_children_forked_during_a_step_run_freely(debug, path):
    debug.run_to(CASES.at("python_fork"), CASES, "forks", path=path, subProcess=False)

    assert debug.step_in().where == "cases.py:user_fork"
    assert debug.step_in().where == "harm.cpp:fork"
    assert debug.step_in().where == "harm.cpp:forked"
    debug.step_out()
    debug.step_over_to(CASES.at("c_fork"), limit=2)
    assert debug.step_in().where == "cases.py:forks_done"

    assert debug.finish() == 0
    assert debug.output() == "[9, 15, 12]\n"


def test_a_real_segfault_during_a_step_is_not_swallowed(debug, path):
    debug.run_to(CASES.at("foreign_crash"), CASES, "foreign_crash", path=path)

    assert debug.step_in().reason == "exception"

    assert debug.places()[-2:] == ["cases.py:foreign_crash", "cases.py:main"]
    assert debug.finish() == SEGFAULT


def test_the_programs_own_handler_still_gets_its_segfault(debug, path):
    debug.run_to(CASES.at("handled_crash"), CASES, "handled_crash", path=path)
    assert debug.step_in().where == "harm.cpp:crash"
    assert debug.step_over().where == "harm.cpp:fault"
    assert debug.output("stderr") == ""

    stop = debug.step_over()
    assert (stop.reason, stop.where) == ("exception", "harm.cpp:fault")

    # faulthandler raises the signal again after its report, which may be shown as a second stop.
    client = debug.client
    debug.begin("continue")
    client.wait(lambda: client.untaken("stopped") or client.untaken("exited"), "the end")
    if client.untaken("stopped"):
        assert debug.wait_stop().reason == "exception"
        debug.begin("continue")
    assert debug.wait_exit() == SEGFAULT
    assert "Fatal Python error: Segmentation fault" in debug.output("stderr")


def test_a_blocked_step_is_paused_and_then_forgotten(debug, path, new_gate):
    gate = new_gate()
    debug.run_to(CASES.at("block"), CASES, "blocked", gate, path=path)
    debug.begin("stepIn")
    debug.wait_output("blocking")

    assert debug.pause().reason == "pause"

    assert debug.places()[-2:] == ["cases.py:block", "cases.py:main"]
    gate.release()
    assert debug.finish() == 0
    assert debug.output() == "blocking\nresult 3\n"


def test_the_program_runs_on_after_a_disconnect_in_mid_step(debug, path, new_gate):
    gate = new_gate()
    debug.run_to(CASES.at("block"), CASES, "blocked", gate, path=path, console="integratedTerminal")
    debug.begin("stepIn")
    debug.terminal.wait_text("blocking")

    debug.client.request("disconnect", {"terminateDebuggee": False})

    gate.release()
    debug.terminal.wait_text("result 3")
    assert wait_gone(debug.pid)


def check_vector_registers(debug, path, **keys):
    debug.run_to(CASES.at("vectors"), CASES, "vectors", path=path, **keys)
    assert debug.step_in().frame.name == "hold_vector"
    debug.step_over_to(HARM.at("vector_live"))

    assert debug.evaluate("harm.clobber_vectors()", "vectors") == "True"
    assert debug.step_over().where == "harm.cpp:vector_call"
    assert debug.step_in().where == "harm.cpp:triple"
    assert debug.evaluate("harm.clobber_vectors()", "vectors") == "True"
    debug.step_out()
    debug.step_out()
    debug.step_over_to(CASES.at("vectors_work"), limit=1)
    work_on_this_thread(debug, "vectors")

    assert debug.finish() == 0
    assert debug.output() == "(1.5, 2.5, 3.5, 4.5) 21\n"


def test_live_vector_registers_survive_evaluation_and_steps(debug, path):
    check_vector_registers(debug, path)


def test_live_vector_registers_survive_a_childs_first_stop(debug, new_debug):
    places = [HARM.at("vector_live")]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.stop.where))
    path = [toolchain.extension("harm", HARM, flags=["-fopenmp"])]
    debug.launch(CASES, "forked_vectors", path=path, breakpoints=places)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["harm.cpp:vector_live"])]
    assert debug.output() == "(1.5, 2.5, 3.5, 4.5)\n"


@pytest.mark.backend("gdb")
def test_everything_works_where_gdb_cannot_call_functions(debug, path):
    check_vector_registers(debug, path, setupCommands=[{"text": "set may-call-functions off"}])
