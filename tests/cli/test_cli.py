"""`dap-proxy run` and `dap-proxy doctor`, as a shell runs them."""

import os
import re
import signal
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.markers import PROGRAMS, Place, Source
from tests.harness.shell import SECONDS, read_until
from tests.harness.toolchain import PYTHON

CORE, SIMPLE, ENDINGS = Source("core/core.cpp"), Source("core/simple.py"), Source("core/endings.py")
CONSOLE, FAMILY = Source("cli/console.py"), Source("cli/family.py")
gdb_only = pytest.mark.backend("gdb")


def at(place: Place) -> str:
    return f"{place.path}:{place.line}"


def shown(place: Place) -> str:
    return f"{place.path.relative_to(PROGRAMS)}:{place.line}"


def stacks(output: str) -> list[list[str]]:
    return [re.findall(r"^#\d+ +(.*)", part, re.MULTILINE) for part in re.split(r"(?m)^Stopped", output)[1:]]


def test_run_prints_each_stop_and_says_what_did_not_stop(shell, core, tmp_path):
    wanted = [f"simple.py:{SIMPLE.at('increment').line}", "twice", at(CORE.at("crash")), "demo::no"]
    code, out, errors = shell("run", *(f"--break={it}" for it in wanted), "--log", tmp_path / "log", SIMPLE)

    assert code == 0
    module = f"<module> at {shown(SIMPLE.at('main'))}"
    native, python, callback = stacks(out)
    assert native == [
        f"demo::Doubler::twice at {shown(CORE.at('twice'))}",
        f"demo::compute at {shown(CORE.at('compute_call'))}",
        f"main at {shown(SIMPLE.at('first'))}",
        module,
    ]
    assert python == [
        f"increment at {shown(SIMPLE.at('increment'))}",
        f"main at {shown(SIMPLE.at('second'))}",
        module,
    ]
    assert callback[1] == f"demo::apply at {shown(CORE.at('apply_call'))}"
    assert "> long doubled = value * 2;" in out and " value = 20\n" in out and " first = 41\n" in out
    assert out.endswith(toolchain.undebugged(SIMPLE, path=core))
    assert "\x1b" not in out + errors
    assert errors.splitlines() == [
        f"dap-proxy: The breakpoint at {at(CORE.at('crash'))} was never reached.",
        "dap-proxy: The breakpoint at demo::no never bound. No library loaded has a function demo::no.",
    ]
    assert (tmp_path / "log").read_text().count('"command":"launch","arguments"') == 1


@gdb_only
def test_run_shows_a_crash_and_exits_as_a_shell_would_say(shell):
    code, out, _ = shell("run", ENDINGS, "crash")
    assert code == 128 + signal.SIGSEGV
    assert "Stopped by SIGSEGV" in out and "label = 'about to crash'" in out
    assert stacks(out)[0][:2] == [
        f"demo::crash at {shown(CORE.at('crash'))}",
        f"crash at {shown(ENDINGS.at('crash'))}",
    ]


@gdb_only
def test_run_shows_an_uncaught_exception_and_cannot_be_made_to_drive_the_terminal(shell):
    code, out, errors = shell("run", "-c", "def f(n): raise ValueError('no \\x1b[2J good')\nf(3)")
    assert code == 1
    assert "Stopped by ValueError in MainThread: no \\x1b[2J good" in out and " n = 3\n" in out
    assert errors.startswith("Traceback")


@gdb_only
def test_run_follows_children_and_leaves_a_module_its_arguments(shell):
    code, out, errors = shell(
        "run", "-b", at(CORE.at("twice")), "-m", "cli.family", "--log", "-b", "--", "x y"
    )
    assert (code, errors) == (7, "")
    assert out.startswith("['--log', '-b', '--', 'x y']\n")
    assert [stack[2] for stack in stacks(out)] == [f"work at {shown(FAMILY.at('work'))}"] * 2
    assert len(set(re.findall(r"^Stopped .* of .*\[(\d+)\]$", out, re.MULTILINE))) == 2
    assert re.findall(r"value = \d+|result \d", out) == ["value = 1", "result 3", "value = 2", "result 5"]


def test_run_gives_the_program_the_terminal_and_ctrl_c(shell):
    ours, theirs = os.openpty()
    take_terminal = [
        PYTHON,
        "-c",
        "import os, sys; open(os.ttyname(0), 'rb+', 0); os.execv(sys.argv[1], sys.argv[1:])",
    ]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = shell.start("run", "-b", "demo::compute", CONSOLE, wrapper=take_terminal, **streams)
    try:
        read_until(ours, "name? ")
        os.write(ours, b"Ada\n")
        assert "\x1b[1;34mdemo::compute\x1b[0m" in read_until(ours, "waiting for Ctrl-C")
        os.write(ours, b"\x1c")
        read_until(ours, "<module>")
        os.write(ours, b"\x03")
        read_until(ours, "interrupted Ada True True")
        assert process.wait(SECONDS) == 4
    finally:
        os.close(ours)
        os.close(theirs)


@gdb_only
def test_run_ends_the_program_when_it_is_terminated(shell):
    with shell.start("run", CONSOLE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        read_until(process.stdout.fileno(), "name? ")
        process.terminate()
        assert process.wait(SECONDS) == 128 + signal.SIGTERM
        assert shell.family.survivors(10) == []


def test_run_reads_a_core_file(shell, core, tmp_path):
    commands = ["-ex", "run", "-ex", f"gcore {tmp_path}/core", "-iex", "set auto-solib-add off"]
    gdb = [toolchain.tool("gdb"), "--batch", "--nx", "--readnever", *commands]
    toolchain.run(*gdb, "--args", PYTHON, ENDINGS, "crash", env={"PYTHONPATH": str(core[0])})
    code, out, errors = shell("run", "--core", tmp_path / "core")
    assert (code, errors) == (0, "")
    assert stacks(out)[0][:2] == [
        f"demo::crash at {shown(CORE.at('crash'))}",
        f"crash at {shown(ENDINGS.at('crash'))}",
    ]
    assert "nowhere = 0x0" in out and "label = 'about to crash'" in out


@gdb_only
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["absent.py"], 125, "absent.py, which does not exist"),
        (["--python", "absent", SIMPLE], 125, "Set --python to its path"),
        (["--core", SIMPLE], 125, "simple.py"),
        (["-b", "absent.cpp:3", SIMPLE], 2, "there is no file absent.cpp"),
        (["-b", "simple.py", SIMPLE], 2, "neither FILE:LINE nor"),
        (["-m"], 2, "-m needs the module"),
    ],
)
def test_run_refuses_a_bad_command_line(shell, words, status, message):
    code, out, errors = shell("run", *words)
    assert (code, out) == (status, "")
    assert message in errors and "Traceback" not in errors


def test_doctor_checks_a_module_and_stops_in_it(shell, backend):
    code, out, _ = shell("doctor", "core")
    assert code == 0, out
    assert "core.so: has debug information, and 1 of its 1 source files are here" in out
    assert re.search(rf"ok +session with {backend}: stopped in Python, then in \w+ and PyInit_core", out)


@gdb_only
def test_doctor_fails_with_the_cause(shell):
    code, out, _ = shell("doctor", "--python", toolchain.interpreter("3.9"))
    assert code == 1 and re.search(r"FAIL +interpreter: .* is CPython 3\.9.* 3\.10 to 3\.15", out)
    code, out, _ = shell("doctor", "--debugger-path", "/bin/true", "absent")
    assert code == 1 and "FAIL  absent:" in out and "FAIL  session with gdb" in out
