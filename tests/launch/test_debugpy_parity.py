"""The keys, events and calls that users of debugpy count on."""

import os
import signal
from pathlib import Path

import debugpy
import pytest

from tests.harness import toolchain
from tests.harness.client import Terminal
from tests.harness.engines import each_engine
from tests.harness.markers import Source

PARITY = Source("launch/parity.py")
TERMINAL = {"console": "integratedTerminal"}

pytestmark = pytest.mark.backend("gdb")


@each_engine
def test_debugpys_breakpoint_function_stops(debug, python, tmp_path):
    (tmp_path / "debugpy").symlink_to(Path(debugpy.__file__).parent)
    debug.launch(PARITY, "ask", python=toolchain.interpreter(python), path=[tmp_path])

    assert debug.wait_stop().reason == "breakpoint"
    assert debug.stack() == ["ask parity.py:asked", "<module> parity.py:main"]
    assert debug.step_over().where == "parity.py:after"
    assert (debug.resume().where, debug.evaluate("turn")) == ("parity.py:asked", "1")
    assert debug.finish() == 0
    assert debug.output() == "0\n1\nFalse\n"


@each_engine
@pytest.mark.parametrize(
    ("code", "stops"),
    [
        ("4", True),
        ("2", False),
        *(
            pytest.param(*each, marks=pytest.mark.full)
            for each in [("0", True), ("None", False), ("'a'", True)]
        ),
    ],
)
def test_the_exit_codes_that_stop(debug, python, code, stops):
    keys = {"breakOnSystemExit": [0, {"from": 3, "to": 5}], "python": toolchain.interpreter(python)}
    debug.launch(PARITY, "leave", code, exceptions=["uncaught"], **keys)

    if stops:
        assert debug.wait_stop().event["text"] == "SystemExit"
        assert debug.places() == ["parity.py:exit", "parity.py:main"]
        assert debug.evaluate("code") == code
        debug.begin("continue")
    assert debug.wait_exit() == {"None": 0, "'a'": 1}.get(code, code.isdigit() and int(code))


def test_an_exit_code_that_is_not_listed_is_not_raised_either(debug):
    debug.launch(PARITY, "leave", "2", exceptions=["raised", "userUnhandled"], breakOnSystemExit=[])

    assert debug.wait_exit() == 2


def test_stop_may_kill_at_once(debug):
    debug.launch(PARITY, "sleep", onTerminate="kill")
    debug.wait_output("ready\n")
    debug.client.request("terminate")

    assert debug.wait_exit() == 128 + signal.SIGKILL
    assert debug.output() == "ready\n"


def test_the_presentation_of_variables_and_printing_from_the_console(debug):
    presentation = {"all": "hide", "protected": "group", "class": "inline"}
    debug.run_to(PARITY.at("talked"), PARITY, "talk", variablePresentation=presentation, **TERMINAL)

    assert list(debug.children(debug.variables()["thing"])) == ["protected variables"]
    assert sorted(debug.variables(scope="Globals")) == ["Thing", "sys", "threading", "time"]
    assert debug.evaluate("print('asked', 6 * 7)", context="repl") == ""
    line = {"expression": "print('so far', file=sys.stderr); 1 / 0", "context": "repl"}
    assert "ZeroDivisionError" in debug.client.refusal("evaluate", line)
    assert (debug.output(), debug.output("stderr")) == ("asked 42\n", "so far\n")
    assert debug.evaluate("sys.stdout is sys.__stdout__") == "True"


@pytest.mark.parametrize("detaches", [False, True])
def test_a_terminals_output_is_copied_to_the_console(debug, detaches):
    debug.run_to(PARITY.at("talked"), PARITY, "talk", redirectOutput=True, **TERMINAL)
    debug.evaluate("print('asked')", context="repl")
    debug.wait_output("asked\n")
    assert (debug.output(), debug.output("stderr")) == ("to out\nasked\n", "to error\n")

    debug.terminal.type("this\n")
    if detaches:
        debug.client.request("disconnect", {"terminateDebuggee": False})
    else:
        assert debug.finish() == 0
        assert debug.output().endswith("got this 1\n")
    for text in ("to out", "to error", "got this 1"):
        debug.terminal.wait_text(text)


def test_threads_are_announced_once_and_brief_ones_not_at_all(debug):
    debug.launch(PARITY, "threads", breakpoints=[PARITY.at("done")], **TERMINAL)
    debug.terminal.wait_text("waits")
    tid = int(debug.terminal.text.split()[1])

    debug.client.wait_event("thread", lambda body: body == {"reason": "started", "threadId": tid})
    assert list(debug.threads()) == [debug.pid, tid]
    debug.terminal.type("\n")
    debug.client.wait_event("thread", lambda body: body == {"reason": "exited", "threadId": tid})
    debug.terminal.type("\n")
    debug.wait_stop()
    started = [each["threadId"] for each in debug.client.events("thread") if each["reason"] == "started"]
    assert started.count(debug.pid) == started.count(tid) == 1
    assert len(started) < 50


@pytest.mark.backend("gdb", "lldb")
def test_a_shell_keeps_its_search_path_and_has_little_to_say(debug, core):
    def in_a_shell(arguments):
        shell = ["bash", "--norc", "-ic", '"$@"; echo "status $?"', "bash", *arguments["args"]]
        variables = {**os.environ, **debug.client.family.environment, "PYTHONPATH": str(core[0])}
        debug.client.terminals.append(Terminal({**arguments, "args": shell}, variables))
        assert len(arguments["args"]) == 5

    debug.client.hooks["runInTerminal"] = in_a_shell
    debug.initialize(clientID="vscode")
    debug.run_to(Source("core/core.cpp").at("compute"), Source("core/simple.py"), path=["/first"], **TERMINAL)
    assert debug.evaluate("py __import__('os').environ['PYTHONPATH']").startswith(f"'/first:{core[0]}")
    debug.client.request("terminate")

    debug.client.wait_event("terminated")
    debug.terminal.wait_text("status")
    assert debug.terminal.text == "status 137\n"


def test_vs_code_is_told_the_library_of_a_frame_without_source(debug, core):
    debug.initialize(clientID="vscode")
    debug.launch(code="import core, os; core.block(os.pipe()[0])", path=core)
    debug.wait_output("blocked")
    debug.pause()

    assert [frame.raw["source"]["name"] for frame in debug.frames()][:2] == ["libc.so.6", "core.cpp"]


def test_vs_code_counts_the_start_of_a_completion_from_0(debug):
    debug.initialize(clientID="vscode")
    stop = debug.run_to(PARITY.at("talked"), PARITY, "talk", **TERMINAL)

    asked = {"frameId": stop.frame.raw["id"], "text": "1+thin", "column": 7}
    items = debug.client.request("completions", asked)["targets"]
    assert ("thing", 2, 4) in [(each["label"], each["start"], each["length"]) for each in items]
