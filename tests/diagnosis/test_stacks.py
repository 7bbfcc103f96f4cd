"""`dap-proxy stacks` on programs that hang, and on programs that only seem to."""

import os
import signal
import subprocess
import sys

import pytest

from dap_proxy.arch import cpu
from dap_proxy.process import procfs
from tests.harness import hangs, toolchain
from tests.harness.hangs import JOBS, STUCK, own_frames, report_when, running, stacks, threads
from tests.harness.polling import wait_for
from tests.harness.toolchain import PYTHON

full = pytest.mark.full
PYTHON_HANGS = {
    "python_locks": "waits for the Lock `other`, which worker holds",
    "recursive_locks": "waits for the RLock `other`, which MainThread holds",
    "lock_twice": "waits for the Lock `guard`, which it holds itself",
    "join_under_lock": "waits for worker to end",
    "exit_under_lock": "waits for worker to end",
}


def finding_of(case, python=PYTHON, **options):
    with running(python, JOBS, case, **options) as process:
        (finding,) = report_when(lambda it: it["findings"], process.pid)["findings"]
    return finding["cause"], "\n".join([finding["summary"], *finding["details"], finding["remedy"]])


@pytest.mark.parametrize(
    ("case", "cause", "text"),
    [
        (
            "mutexes",
            "deadlock",
            f"worker in take, stuck.cpp:{STUCK.at('inner').line}: waits for the mutex at",
        ),
        ("join_with_gil", "deadlock", "waits for the GIL, which MainThread holds"),
        ("spin_with_gil", "gil-spin", "MainThread spins with the GIL"),
        ("poll_with_gil", "gil-spin", "MainThread spins with the GIL"),
        ("wait_with_gil", "gil-wait", "MainThread sleeps with the GIL"),
        ("acquired_locks", "standstill", "waits for the Lock `other`"),
        ("task_waits_for_task", "standstill", "tasks that wait for tasks"),
        ("shared_connection", "sqlite-shared-connection", "a connection of its own"),
        ("openmp_after_fork", "openmp-after-fork", "forkserver"),
        ("mutex_across_fork", "lost-mutex", "This process was forked"),
        *((case, "deadlock", text) for case, text in PYTHON_HANGS.items()),
    ],
)
def test_a_hang_is_named(case, cause, text):
    found, said = finding_of(case)
    assert found == cause and text in said


@pytest.mark.parametrize("version", [each for each in toolchain.VERSIONS if each != "3.11"])
@pytest.mark.parametrize(
    "case", [each if each == "join_under_lock" else pytest.param(each, marks=full) for each in PYTHON_HANGS]
)
def test_locks_of_each_interpreter(case, version):
    cause, said = finding_of(case, toolchain.interpreter(version))
    assert cause == "deadlock" and PYTHON_HANGS[case] in said


@pytest.mark.parametrize("compiler", [toolchain.CLANG, toolchain.GCC_O2], ids=str)
@full
def test_other_builds_are_unwound_to_the_end(compiler):
    with running(PYTHON, JOBS, "mutexes", env=hangs.environment(compiler)) as process:
        report = report_when(lambda it: it["findings"], process.pid)
    assert threads(report)[0]["native"][-1]["function"] == "_start"


@pytest.mark.parametrize(
    ("case", "states"),
    [
        ("compute_with_gil", {"running", "gil"}),
        ("add_with_gil", {"running", "gil"}),
        ("count_naps_with_gil", {"waking", "gil"}),
        ("python_loop", {"running", "gil"}),
        ("idle", {"signal"}),
        ("slow_holder", {"blocked", "lock"}),
        ("locks_with_timeout", {"lock"}),
        ("after_with", {"blocked", "lock"}),
    ],
)
def test_a_slow_program_gets_no_diagnosis(case, states):
    def has_arrived(report):
        seen = [each["wait"]["kind"] if each["wait"] else each["state"] for each in threads(report)]
        return len(seen) == 2 and set(seen) == states

    with running(PYTHON, JOBS, case) as process:
        assert report_when(has_arrived, process.pid)["findings"] == []


def is_resting(report):
    return ["rest"] in [own_frames(each)[:1] for each in threads(report)]


def test_a_forked_child_may_have_an_openmp_pool_of_its_own():
    def is_idle(report):
        return is_resting(report) and {each["state"] for each in threads(report)} == {"blocked"}

    with running(PYTHON, JOBS, "openmp_in_child") as process:
        assert report_when(is_idle, process.pid)["findings"] == []


def test_equal_stacks_are_grouped_and_the_odd_one_is_first():
    def are_asleep(report):
        return [each["state"] for each in threads(report)] == ["blocked"] * 5

    with running(PYTHON, JOBS, "family") as process:
        pids = [each["pid"] for each in report_when(are_asleep, process.pid)["processes"]]
        blocks = stacks(process.pid).stdout.split("\n\n")
    assert [block.partition(", MainThread")[0] for block in blocks] == [
        f"jobs.py (pid {pids[0]})",
        f"jobs.py (pid {pids[3]})",
        f"3 processes ({pids[1]}, {pids[2]}, {pids[4]})",
    ]
    assert f"jobs.py:{JOBS.at('rest').line}\n    family at" in blocks[2]


@pytest.mark.parametrize("version", ["3.11", "free-threaded"])
def test_a_pool_takes_one_line_and_values_cannot_drive_the_terminal(version):
    with running(toolchain.interpreter(version), JOBS, "pool") as process:
        assert report_when(is_resting, process.pid)["version"] == 1
        out = stacks("--locals", process.pid).stdout
        assert "_worker at concurrent/futures/thread.py:" in stacks("--all-threads", process.pid).stdout
    assert out.endswith("\nAsleep in pools: 4 ThreadPoolExecutor\n") and "_worker" not in out
    assert "answer = 42" in out and "label = '\\x1b[31m'" in out and "\x1b" not in out


def test_a_garbage_collection_is_mentioned():
    with running(PYTHON, JOBS, "collecting") as process:
        report_when(is_resting, process.pid)
        assert "A garbage collection is under way." in stacks(process.pid).stdout


def is_polling(report):
    return own_frames(threads(report)[0]) == ["count_interruptions", "polling", "<module>"]


@pytest.mark.parametrize(("timeout", "unwindable"), [(-1, 1), (-1, 0), (1, 0)])
def test_looking_breaks_off_no_system_call(timeout, unwindable):
    with running(PYTHON, JOBS, "polling", str(timeout), str(unwindable)) as process:
        report_when(is_polling, process.pid)
        before = procfs.activity(process.pid)
        report_when(is_polling, process.pid)
        # Only a thread that /proc does not tell enough about is woken at all. On arm64, epoll_wait
        # saves the frame pointer.
        assert (procfs.activity(process.pid) == before) == bool(timeout < 0 if cpu.LINK else unwindable)
        assert procfs.status(process.pid, "TracerPid") == ["0"]
        assert process.communicate("x")[0] == "0\n"


def test_a_busy_program_loses_no_signal_and_gets_no_diagnosis():
    with running(PYTHON, JOBS, "churn") as process:
        for _ in range(8):
            assert (
                report_when(lambda it: "churn" in own_frames(threads(it)[0]), process.pid)["findings"] == []
            )
        assert process.communicate("x")[0] == "0\n"


def test_a_stopped_process_stays_stopped():
    with running(PYTHON, JOBS, "python_loop") as process:
        report_when(lambda it: len(threads(it)) == 2, process.pid)
        process.send_signal(signal.SIGSTOP)
        report = report_when(lambda it: it["processes"][0]["is_halted"], process.pid)
        assert "python_loop" in own_frames(threads(report)[0])
        wait_for(lambda: procfs.stat(process.pid).state == "T", "the stopped state")


def test_a_process_that_is_being_debugged(debug):
    debug.launch(JOBS, "mutexes", env=hangs.environment())
    report = report_when(lambda it: it["findings"], debug.pid)
    assert procfs.status(debug.pid, "TracerPid") != ["0"]
    assert own_frames(threads(report)[0]) == ["take", "forwards", "mutexes", "<module>"]


def test_a_process_in_a_container_is_known_by_our_ids():
    inside = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    with running(*inside, PYTHON, JOBS, "mutexes") as process:
        report = report_when(lambda it: it["findings"], process.pid)
    assert [each["cause"] for each in report["findings"]] == ["deadlock"]
    assert own_frames(threads(report)[-2]) == ["take", "forwards", "mutexes", "<module>"]


def test_an_unsupported_interpreter_still_shows_its_native_frames():
    python = toolchain.interpreter("3.9")
    with running(python, JOBS, "mutexes", env=hangs.environment(python=python)) as process:
        report = report_when(lambda it: it["findings"], process.pid)
    assert "Python 3.9, which is not supported" in report["processes"][0]["problem"]
    assert own_frames(threads(report)[0]) == ["take", "forwards"]


def test_processes_are_chosen_by_their_command_line(tmp_path):
    with running(PYTHON, JOBS, "rest", tmp_path) as process:
        assert [each["pid"] for each in report_when(is_resting, "--match", tmp_path)["processes"]] == [
            process.pid
        ]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "name a process id"),
        (["python"], 2, "'python' is not a process id"),
        (["1", "--hosts", "a"], 2, "either process ids"),
        (["--hosts=-oProxyCommand=true"], 1, "is not a list of host names"),
        (["--slurm", "1;2"], 1, "is not the id of a Slurm job"),
        (["--match", f"no such text {os.getpid()}"], 1, "No process of yours"),
    ],
)
def test_bad_input(words, status, message):
    done = stacks(*words)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


def test_the_command_imports_no_event_loop():
    code = "import sys, dap_proxy.cli.stacks; print({'asyncio', 'anyio'} & sys.modules.keys())"
    assert toolchain.run(sys.executable, "-c", code) == "set()\n"


def test_a_process_that_has_ended():
    with subprocess.Popen(["true"]) as process:
        wait_for(lambda: procfs.stat(process.pid).has_ended, "its end")
        done = stacks(process.pid)
    assert done.returncode == 1 and f"There is no process {process.pid}" in done.stderr
