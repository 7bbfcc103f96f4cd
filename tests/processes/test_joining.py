"""A program that is started in a terminal and waits for the editor, or that calls the editor itself."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import TIMEOUT
from tests.harness.markers import Source
from tests.harness.shell import read_until
from tests.processes.test_attach import FAMILY, SERVICE, attach, free_port, start  # noqa: F401

PARITY = Source("launch/parity.py")

one_backend = pytest.mark.backend("gdb")


@pytest.fixture
def listen(shell):
    """Starts `dap-proxy run --listen`, and gives the process and the attach entry's address."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    def listen(*words):
        process = stack.enter_context(shell.start("run", "--listen", "0", *words, **pipes, bufsize=0))
        stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        said = read_until(process.stderr.fileno(), "\n")
        return process, {"port": int(re.search(r"attach to 127.0.0.1:(\d+)", said)[1])}

    with contextlib.ExitStack() as stack:
        yield listen


def test_an_editor_joins_leaves_and_joins_again(new_debug, listen):
    process, address = listen(SERVICE, "python", "3")

    for turn in range(2):
        debug = new_debug()
        attach(debug, SERVICE.at("work"), connect=address)
        process.stdin.write(b"x")
        assert (debug.wait_stop().where, debug.evaluate("n")) == ("service.py:work", str(20 + turn))
        assert debug.step_in().where == "core.cpp:compute"
        assert debug.output(None) == ""
        if turn:
            # The editor goes without a word, as when ssh loses its connection.
            debug.client.hang_up()
        else:
            debug.client.request("disconnect", {})
        read_until(process.stdout.fileno(), f"result {41 + 2 * turn}")

    process.stdin.write(b"x")
    assert process.wait(TIMEOUT) == 0
    assert b"result 45" in process.stdout.read()


@one_backend
def test_children_go_the_same_way(debug, new_debug, listen):
    _, address = listen(FAMILY, "grandchild")
    children = Children(debug, new_debug, [FAMILY.at("work")], each_stop(lambda child: child.stop.where))
    attach(debug, FAMILY.at("work"), connect=address)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["family.py:work"])]


@one_backend
def test_restart_runs_it_again_and_the_last_status_is_passed_on(debug, listen):
    process, address = listen(PARITY, "leave", "7")
    attach(debug, PARITY.at("exit"), connect=address)
    first = debug.wait_stop().thread

    debug.client.request("restart", {"arguments": {"request": "attach", "connect": address}})
    assert debug.wait_stop().thread != first
    assert debug.finish() == 7
    debug.client.request("disconnect", {})
    assert process.wait(TIMEOUT) == 7


@one_backend
def test_a_batch_systems_sigterm_reaches_a_program_that_stands_at_a_breakpoint(debug, listen):
    process, address = listen(PARITY, "talk")
    attach(debug, PARITY.at("talked"), connect=address)
    debug.wait_stop()
    process.terminate()

    assert process.wait(TIMEOUT) == 128 + signal.SIGTERM
    debug.client.wait_event("terminated")
    assert "got SIGTERM" in debug.output("important")


@one_backend
def test_a_wrong_entry_leaves_the_program_waiting(new_debug, listen, shell):
    process, address = listen(PARITY, "leave", "0")
    wrong = new_debug()
    wrong.initialize()

    assert '"justMyCode" must be' in wrong.client.refusal("attach", {"connect": address, "justMyCode": 1})
    assert "/gone" in wrong.client.refusal("attach", {"connect": address, "miDebuggerPath": "/gone"})
    wrong.client.request("disconnect", {})
    code, _, errors = shell("run", "--listen", str(address["port"]), PARITY)
    assert (code, "Choose another" in errors) == (2, True)
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 128 + signal.SIGINT


@one_backend
@pytest.mark.parametrize("key", ["listen", pytest.param("connect", marks=pytest.mark.full)])
@pytest.mark.parametrize("way", ["run", pytest.param("fork", marks=pytest.mark.full)])
def test_a_program_with_a_debugpy_of_its_own(debug, new_debug, start, key, way):  # noqa: F811
    port = free_port()
    meeting = f"connect({port})" if key == "listen" else f"listen({port}); print(flush=True)"
    code = (
        f"import debugpy, runpy; debugpy.{meeting}; debugpy.wait_for_client()\n"
        f"debugpy.breakpoint()\nbreakpoint()\nrunpy.run_path({str(FAMILY.path)!r}, None, '__main__')"
    )
    command = [toolchain.PYTHON, "-Xfrozen_modules=off", "-c", code, way]
    children = Children(debug, new_debug, [FAMILY.at("work")], each_stop(lambda child: child.stop.where))
    if key == "connect":
        assert (program := start(*command)).line() == ""
    debug.initialize()
    seq = debug.client.send("attach", debug.configuration(python=None, **{key: {"port": port}}))
    if key == "listen":
        debug.wait_output(f'debugpy.connect(("127.0.0.1", {port}))', "console")
        program = start(*command)
    debug.configure([FAMILY.at("work"), FAMILY.at("done")])
    debug.client.result(seq)

    assert [debug.wait_stop().frame.raw["line"], debug.resume().frame.raw["line"]] == [2, 3]
    assert debug.resume().where == "family.py:done"
    assert debug.finish() == 0
    assert [stops for _, stops in children.that_stopped()] == [["family.py:work"]]
    assert program.line() == "child 41"
