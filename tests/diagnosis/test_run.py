"""What `dap-proxy run` has for CI and batch jobs."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.harness import hangs, toolchain
from tests.harness.hangs import JOBS, report_when
from tests.harness.markers import Source
from tests.harness.shell import SECONDS, read_until

SUITE = Source("hangs/suite.py")
gdb_only = pytest.mark.backend("gdb")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
PYTEST = ["-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir=hangs"]


@pytest.fixture(autouse=True)
def library(monkeypatch):
    for name, value in hangs.environment().items():
        monkeypatch.setenv(name, value)


@gdb_only
def test_a_timeout_shows_the_job_and_ends_all_of_it(shell, tmp_path):
    code, out, _ = shell("run", "--timeout", "2", "--report", tmp_path / "report", JOBS, "mutexes")
    report = json.loads((tmp_path / "report").read_text())
    (incident,) = report["incidents"]
    assert (code, report["version"], report["status"], incident["kind"]) == (124, 1, 124, "timeout")
    assert out.startswith("\nTimed out after 2 seconds\n") and "MainThread" in out
    assert hangs.threads(incident["job"])[0]["name"] == "MainThread"


def test_the_quit_key_shows_the_job_and_lets_it_run(shell):
    with shell.running("run", JOBS, "graceful", **PIPES) as process:
        read_until(process.stdout.fileno(), "ready")
        os.killpg(process.pid, signal.SIGQUIT)
        assert "graceful at hangs/jobs.py" in read_until(process.stdout.fileno(), "<module>")
        process.communicate(b"x", SECONDS)
    assert process.returncode == 0


@gdb_only
def test_the_program_starts_with_the_signals_that_it_would_have_had(shell):
    code = (
        "import os; os.setsid(); print([it for it in open('/proc/self/status') if it[:6] in 'SigIgn SigBlk'])"
    )
    assert shell("run", "-c", code) == (0, toolchain.run(toolchain.PYTHON, "-c", code), "")


@gdb_only
def test_sigterm_to_the_whole_group_shows_the_job_before_it_ends(shell):
    with shell.running("run", JOBS, "family", **PIPES) as process:
        report_when(
            lambda it: [hangs.own_frames(each)[:1] for each in hangs.threads(it)].count(["rest"]) == 3,
            process.pid,
        )
        os.killpg(process.pid, signal.SIGTERM)
        assert "rest at hangs/jobs.py" in process.stdout.read().decode()
        assert process.wait(SECONDS) == 128 + signal.SIGTERM


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_end_reaches_the_programs_handler(shell, number):
    with shell.running("run", JOBS, "graceful", **PIPES) as process:
        read_until(process.stdout.fileno(), "ready")
        process.send_signal(number)
        out = read_until(process.stdout.fileno(), f"saved after {number.name}")
        assert process.wait(SECONDS) == 7
    assert ("graceful at hangs/jobs.py" in out) == (number == signal.SIGTERM)


@pytest.mark.parametrize("job", ["spin_with_gil", "spin_in_child"])
def test_a_spinning_thread_is_sampled_through_its_debugger(shell, job):
    with shell.running("run", JOBS, job, **PIPES) as process:
        report_when(hangs.wants_gil, process.pid)
        process.terminate()
        out = read_until(process.stdout.fileno(), "spin_with_gil at hangs/stuck.cpp")
        shell.family.end(0)
    assert "MainThread spins with the GIL" in out


@gdb_only
def test_a_run_is_repeated_until_it_fails(shell, tmp_path):
    words = ["--report", tmp_path / "report", JOBS, "third_time"]
    code, _, errors = shell("run", "--until-failure", "2", *words, tmp_path / "one")
    assert (code, errors) == (0, "dap-proxy: None of 2 runs has failed.\n")
    code, out, errors = shell("run", "--until-failure", *words, tmp_path / "other")
    assert (code, errors) == (128 + signal.SIGSEGV, "dap-proxy: Run 3 has failed.\n")
    (incident,) = json.loads((tmp_path / "report").read_text())["incidents"]
    assert (incident["run"], incident["kind"], incident["name"]) == (3, "crash", "SIGSEGV")
    assert out.count("Stopped by SIGSEGV") == 1
    code, _, errors = shell("run", "--until-failure", "1", *words, tmp_path / "one")
    assert (code, errors) == (128 + signal.SIGSEGV, "dap-proxy: Run 1 has failed.\n")


@gdb_only
@pytest.mark.parametrize("workers", [pytest.param("0", marks=pytest.mark.full), "1"])
def test_a_crash_is_headed_with_its_test(shell, workers):
    _, out, _ = shell("run", *PYTEST, "-n", workers, "-k", "not test_hang", SUITE)
    assert "In test suite.py::test_child\nStopped by SIGABRT" in out
    assert "In test suite.py::test_crash\nStopped by SIGSEGV" in out


@gdb_only
def test_a_hang_is_headed_with_its_test(shell):
    with shell.running("run", *PYTEST, "-n", "1", "-k", "test_hang", SUITE, **PIPES) as process:
        report_when(lambda it: it["findings"], process.pid)
        process.terminate()
        out = read_until(process.stdout.fileno(), "Deadlock: MainThread waits for itself")
        shell.family.end(0)
    assert "Terminated by SIGTERM\nIn test suite.py::test_hang: " in out


@gdb_only
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--timeout", "nan"], "'nan' is not a positive number of seconds"),
        (["--until-failure", "0"], "'0' is not a positive number of runs"),
        (["--report", f"{sys.executable}/report"], "cannot be written: Not a directory"),
    ],
)
def test_bad_options(shell, words, message):
    code, out, errors = shell("run", *words, JOBS, "rest")
    assert (code, out) == (2, "") and message in errors
