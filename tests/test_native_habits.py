"""Ordinary things that native code or its author does, and that get in a debugger's way."""

import os
import re
import signal
from pathlib import Path

import pytest

from dap_proxy.binary.elf import Elf
from dap_proxy.binary.lines import LineTable
from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.story import Breakpoint

HABITS = Source("edges/native_habits.cpp")
OPTIMISED = Source("edges/optimised.cpp")
EPOLL_WAIT = "232 "


def library(source=HABITS, compiler=toolchain.GCC):
    return toolchain.library("habits", source, compiler=compiler) / "libhabits.so"


def call(debug, text, *breakpoints, path=None):
    code = f"import ctypes, os\nprint(ctypes.CDLL({str(path or library())!r}).{text})"
    debug.launch(code=code, breakpoints=breakpoints)


@pytest.mark.parametrize("is_fiber", [False, True], ids=["signal stack", "fiber"])
def test_a_small_stack_is_not_overrun(debug, is_fiber):
    call(debug, f"on_small_stack({is_fiber})", HABITS.at("cramped"))
    debug.wait_stop()

    assert "ctypes" in debug.locals("<module>")
    assert debug.finish() == 0
    assert debug.output() == "0\n"


def test_a_stop_does_not_make_another_threads_epoll_fail(debug, new_gate):
    gate = new_gate()
    call(debug, f"beside_epoll(os.open({os.fspath(gate)!r}, 0))", HABITS.at("wake"))
    threads = Path(f"/proc/{debug.pid}/task")
    wait_for(
        lambda: any(it.read_text().startswith(EPOLL_WAIT) for it in threads.glob("*/syscall")), "the wait"
    )

    gate.release()

    assert debug.wait_stop().where == "native_habits.cpp:wake"
    assert debug.finish() == 0
    assert debug.output() == "1\n"


def test_step_into_passes_the_handler_of_a_signal_that_came_at_the_stop(debug):
    call(debug, "with_handler()", HABITS.at("handled"))
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGUSR1)

    assert debug.step_in().where == "native_habits.cpp:twice"
    assert debug.evaluate("sink") == str(signal.SIGUSR1.value)
    assert debug.finish() == 0


def test_conditions_on_strings_and_pointers(debug):
    conditions = [
        'name == "odd" && turn > 1',
        "pointer != nullptr",
        "shared.get() == NULL",
        "name.size() == 4",
    ]
    logpoints = [
        Breakpoint(HABITS.at("visit"), text, log=f"{at}:{{turn}}") for at, text in enumerate(conditions)
    ]
    call(debug, "visits()", *logpoints)

    assert debug.wait_exit() == 0
    assert sorted(debug.output("console").split()) == ["0:3", "1:1", "1:3", "2:0", "2:2", "3:0", "3:2"]


@pytest.mark.parametrize(
    ("condition", "cause"), [("*pointer == 9", "memory"), ("shared", "no number or pointer")]
)
def test_a_condition_that_fails_says_so_each_time(debug, condition, cause):
    call(debug, "visits()", Breakpoint(HABITS.at("visit"), condition))
    debug.wait_stop()
    debug.resume()

    assert debug.output("console").count(cause) == 2


def test_a_watch_made_by_command_stops_and_commands_that_resume_are_refused(debug):
    call(debug, "visits()", HABITS.at("visit"))
    debug.wait_stop()
    debug.set_breakpoints(HABITS)
    watch, resumers = {
        "gdb": ("watch sink if sink", ["conti", "thread apply all -q c", "with confirm off -- next"]),
        "lldb": ("watchpoint set variable sink", ["process conti"]),
    }[debug.backend]

    for command in resumers:
        arguments = {"expression": f"-exec {command}", "context": "repl", "frameId": debug.frame().id}
        assert "buttons" in debug.client.refusal("evaluate", arguments)
    debug.evaluate(f"-exec {watch}", context="repl")

    assert debug.resume().frame.name == "visit"
    assert debug.evaluate("sink") == "1"


def test_a_library_from_memory(debug):
    code = (
        "import ctypes, os\nfd = os.memfd_create('habits')\n"
        f"os.write(fd, open({str(library())!r}, 'rb').read())\n"
        "ctypes.CDLL(f'/proc/self/fd/{fd}').with_handler()"
    )
    debug.run_to(HABITS.at("twice"), code=code, python=toolchain.interpreter("debian"))

    assert debug.locals() == {"number": "21"}


def test_breakpoints_in_optimised_code_hit_in_order(debug):
    places = [Breakpoint(OPTIMISED.at("square"), "turn == 1"), OPTIMISED.at("leaf")]
    call(debug, "top(2)", *places, path=library(OPTIMISED, toolchain.GCC_O2))

    assert debug.wait_stop().where == "optimised.cpp:leaf"
    assert debug.output() == "square 0\n"
    assert debug.resume().where == "optimised.cpp:square"
    assert debug.output() == "square 0\nleaf 0\n"
    assert debug.resume().where == "optimised.cpp:leaf"
    assert debug.finish() == 0


def test_an_optimised_line_table_has_the_statements_that_readelf_finds():
    path = library(OPTIMISED, toolchain.GCC_O2)
    listing = toolchain.run("readelf", "--wide", "--debug-dump=decodedline", path)
    expected = re.findall(r"optimised\.cpp +(\d+) +0x(\w+) .* x$", listing, re.MULTILINE)

    rows = LineTable(Elf(str(path))).rows(range(1 << 32))

    found = {(row.line, row.address) for row in rows if row.is_statement and row.file == str(OPTIMISED.path)}
    assert found == {(int(line), int(address, 16)) for line, address in expected}
    assert found


def test_a_bad_condition_that_shared_its_line_can_be_left_alone_there(debug):
    call(debug, "visits()", HABITS.at("visit"))
    debug.wait_stop()
    bad = Breakpoint(HABITS.at("visit"), "turn +")
    debug.set_breakpoints(HABITS, HABITS.at("visit"), bad)

    debug.set_breakpoints(HABITS, bad)

    assert debug.resume().where == "native_habits.cpp:visit"
    assert "'turn +' failed" in debug.output("console")


def test_step_into_passes_what_a_garbage_collection_calls(debug, tmp_path):
    script = tmp_path / "collects.py"
    script.write_text(
        f"import ctypes, gc\nlibrary = ctypes.PyDLL({str(library())!r})\n"
        "library.on_collection.argtypes = [ctypes.py_object] * 2\n"
        "gc.callbacks.append(library.on_collection)\n"
        "gc.collect(), library.visits()  # @collect\n"
    )
    debug.run_to(Source(script).at("collect"), script)

    assert debug.step_in().frame.name == "visits"


@pytest.mark.backend("gdb")
def test_gdbs_shell_is_refused(debug):
    call(debug, "visits()", HABITS.at("visit"))
    debug.wait_stop()
    arguments = {"expression": "-exec shell printf abc", "context": "repl"}

    assert "terminal" in debug.client.refusal("evaluate", arguments)


@pytest.mark.backend("gdb")
def test_named_variables_are_paged_and_columns_count_utf_16(debug):
    call(debug, "visits()", HABITS.at("visit"))
    debug.wait_stop()
    scope, text = debug.scopes()["Locals"], 'len("😀😀"+os.pa)'

    assert list(debug.children(scope, start=1, count=2)) == ["name", "pointer"]
    arguments = {"text": text, "column": len(text) + 2, "frameId": debug.frame("<module>").id}
    assert {"label": "pardir"} in debug.client.request("completions", arguments)["targets"]
