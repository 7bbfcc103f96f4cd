"""A debugger that crashes is replaced, and the program and its breakpoints go on as they were."""

import os
import signal
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.client import TIMEOUT, RequestFailed
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

CORE = Source("core/core.cpp")
HOT = Source("breakpoints/hot.cpp")
VICTIM = Source("reliability/victim.py")
CODE = "import core\ndef main():\n    print([core.compute(n) for n in range(5)])\n    import _csv\nmain()"
TAKEN_OVER = "A new one has taken over"


def crash(debug, backend, number=signal.SIGSEGV):
    os.kill(debug.client.family.named(backend), number)
    debug.wait_output(TAKEN_OVER, "console")


def test_during_a_request_at_a_native_stop(debug, backend, core):
    debug.launch(code=CODE, path=core, breakpoints=[Breakpoint(CORE.at("compute_call"), "n % 2 == 1")])
    debug.wait_stop()
    stack = debug.stack()

    with pytest.raises(RequestFailed, match=f"{backend} has crashed"):
        debug.evaluate(
            f"-exec {'python' if backend == 'gdb' else 'script'} import os; os.abort()", None, "repl"
        )

    assert debug.locals()["n"] == "1"
    assert TAKEN_OVER in debug.output("console")
    assert debug.stack() == stack
    assert debug.evaluate("py n + 1") == "2"
    debug.resume()
    assert debug.locals()["n"] == "3"
    assert debug.step_in().where == "core.cpp:twice"
    assert debug.finish() == 0
    assert debug.output() == "[1, 3, 5, 7, 9]\n"


def test_at_a_python_stop_of_an_attached_program(debug, backend, core, new_gate):
    gate, environment = new_gate(), {**os.environ, "PYTHONPATH": str(core[0])}
    command = [toolchain.PYTHON, VICTIM, gate]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"waiting\n"
            config = debug.configuration(python=None, processId=program.pid)
            debug.start("attach", config, [VICTIM.at("python")])
            gate.release()
            debug.wait_stop()

            crash(debug, backend)

            assert debug.step_in().where == "core.cpp:compute"
            debug.client.request("disconnect")
            for _ in range(2):
                gate.release()
            assert program.communicate(timeout=TIMEOUT)[0].endswith(b"result 42\n")
        finally:
            program.kill()


def test_a_running_program_is_paused(debug, backend, core, new_gate):
    gate = new_gate()
    debug.launch(VICTIM, gate, path=core, breakpoints=[CORE.at("compute_call")])
    debug.wait_output("waiting")

    crash(debug, backend)

    assert debug.wait_stop().reason == "pause"
    gate.release()
    assert debug.resume().where == "core.cpp:compute_call"
    assert debug.locals()["n"] == "20"


def test_filters_and_data_breakpoints_are_set_again(debug, backend):
    hits = Breakpoint(HOT.at("sum"), "i % 3000000 == 2999999")
    call(debug, library(HOT), "sum(7000000)", hits)
    debug.wait_stop()
    scope = debug.scopes()["Locals"]["variablesReference"]
    data = debug.client.request("dataBreakpointInfo", {"variablesReference": scope, "name": "i"})["dataId"]
    debug.client.request("setDataBreakpoints", {"breakpoints": [{"dataId": data}]})

    crash(debug, backend)

    assert debug.resume().reason == "data breakpoint"
    debug.client.request("setDataBreakpoints", {"breakpoints": []})
    debug.resume()
    assert debug.evaluate("i") == "5999999"
    assert debug.finish() == 0


def test_a_fault_still_ends_the_program(debug, backend, core):
    debug.launch(code="import core; core.crash()", path=core)
    assert debug.wait_stop().where == "core.cpp:crash"

    crash(debug, backend, signal.SIGABRT)

    assert debug.locals()["nowhere"].startswith(("0x0", "nullptr"))
    assert debug.finish() == 128 + signal.SIGSEGV


@pytest.mark.backend("gdb")
def test_a_watch_crashes_only_one_debugger(debug, core):
    define = "type('F', (gdb.Function,), {'invoke': lambda self: os.abort()})('fatal')"
    commands = [{"text": f"python import os; {define}"}]
    debug.launch(code=CODE, path=core, breakpoints=[CORE.at("compute_call")], setupCommands=commands)
    debug.wait_stop()

    for message in ("gdb has crashed", "has crashed on this before"):
        with pytest.raises(RequestFailed, match=message):
            debug.evaluate("$fatal()")

    assert debug.output("console").count(TAKEN_OVER) == 1
    assert debug.step_over().where == "core.cpp:compute_sum"


@pytest.mark.backend("gdb")
def test_an_internal_error_of_gdb_fails_one_request(debug, core):
    debug.launch(code=CODE, path=core, breakpoints=[CORE.at("compute_call")])
    debug.wait_stop()

    with pytest.raises(RequestFailed):
        debug.evaluate("-exec maint internal-error oops", None, "repl")

    assert debug.step_over().where == "core.cpp:compute_sum"


@pytest.mark.backend("gdb")
def test_amid_a_call_the_session_ends_and_says_why(debug, backend, core):
    debug.launch(code=CODE, path=core, breakpoints=[CORE.at("compute_call")])
    debug.wait_stop()
    expression = '((int)puts("started"), (int)sleep(600))'
    debug.client.send("evaluate", {"expression": expression, "frameId": debug.frame().id, "context": "repl"})
    debug.wait_output("started")

    os.kill(debug.client.family.named(backend), signal.SIGSEGV)

    debug.client.wait_event("terminated")
    assert f"{backend} has crashed" in debug.output("important")
