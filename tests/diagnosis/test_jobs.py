"""The ranks of real launchers, on one host and on several. Each job is in a network of its own."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import hangs, toolchain
from tests.harness.hangs import own_frames, report_when, running, stacks, threads
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.shell import read_until
from tests.harness.toolchain import PYTHON

MPI, TORCH = Source("hangs/mpi_ranks.py"), Source("hangs/torch_ranks.py")
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MISMATCH = [
    f"rank 2: MPI_Bcast, mpi_ranks.py:{MPI.at('broadcast').line}",
    f"ranks 0, 1, 3: MPI_Allreduce, mpi_ranks.py:{MPI.at('all_reduce').line}",
]


def is_mismatch(report):
    return [each["details"] for each in report["findings"]] == [MISMATCH]


def test_mpi_ranks_in_different_collectives():
    with running(*ALONE, toolchain.tool("mpiexec.mpich"), "-n", "4", PYTHON, MPI, "mismatch") as process:
        assert report_when(is_mismatch, process.pid)["findings"][0]["cause"] == "collective-mismatch"
        out = stacks(process.pid).stdout
    assert (
        out.index("\nrank 2 (pid ")
        < out.index("\nranks 0, 1, 3, MainThread")
        < out.index("Launched by: mpiexec")
    )


def test_a_slow_rank_is_no_mismatch():
    def is_waited_for(report):
        names = [frame["function"] for each in threads(report) for frame in each["frames"]]
        return sum(name.endswith("MPI_Allreduce") for name in names) == 3

    with running(*ALONE, toolchain.tool("mpiexec.mpich"), "-n", "4", PYTHON, MPI, "slow") as process:
        assert report_when(is_waited_for, process.pid)["findings"] == []


def test_busy_ranks_of_separate_communicators_are_no_mismatch():
    def are_in_pairs(report):
        names = [frame["function"] for each in threads(report) for frame in each["frames"]]
        return [sum(it.endswith(call) for it in names) for call in ("MPI_Allreduce", "MPI_Barrier")] == [2, 2]

    with running(*ALONE, toolchain.tool("mpiexec.mpich"), "-n", "4", PYTHON, MPI, "pairs") as process:
        report = report_when(are_in_pairs, process.pid)
    assert report["findings"] == [] and not any(each["group"] for each in threads(report))


def test_mpiexec_as_the_command(shell):
    words = ["mpiexec.mpich", "-n", "4", PYTHON, MPI, "mismatch"]
    with shell.running(
        "run", *words, wrapper=ALONE, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        report_when(
            lambda it: [own_frames(each) for each in threads(it)].count(["<module>"]) == 4, process.pid
        )
        for _ in range(20):
            process.send_signal(signal.SIGQUIT)
            if MISMATCH[1] in (out := read_until(process.stdout.fileno(), "Launched by")):
                break
        shell.family.end(0)
    assert all(line in out for line in MISMATCH)


def torchrun(case):
    launcher = [toolchain.frameworks_python(), "-m", "torch.distributed.run", "--nproc-per-node=4"]
    return [*launcher, "--master-addr=127.0.0.1", TORCH, case]


def place(marker):
    return f"torch_ranks.py:{TORCH.at(marker).line}"


GLOO_MISMATCH = [f"rank 2: barrier, {place('barrier')}", f"ranks 0, 1, 3: all_reduce, {place('all_reduce')}"]
GLOO_FINDINGS = {
    "mismatch": GLOO_MISMATCH,
    "uneven_batches": [
        f"rank 2: all_reduce, {place('backward')}",
        f"ranks 0, 1, 3: barrier, {place('barrier')}",
    ],
    "crossed_groups": [
        f"rank {it}: all_reduce in group {it + 1} (ranks 0, 1), {place('all_reduce')}" for it in (0, 1)
    ],
}


@pytest.mark.frameworks
@pytest.mark.parametrize("case", GLOO_FINDINGS)
def test_ranks_that_have_no_launcher_are_known_by_their_groups(case, tmp_path):
    with running(*ALONE, toolchain.frameworks_python(), TORCH, case, tmp_path / "store") as process:
        (finding,) = report_when(lambda it: it["findings"], process.pid)["findings"]
    assert finding["details"] == GLOO_FINDINGS[case]


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("case", "summary", "details"),
    [
        ("mismatch", "Ranks wait in different collectives.", GLOO_MISMATCH),
        ("gone", "Ranks wait in a collective, and rank 2 is gone.", GLOO_MISMATCH[1:]),
    ],
)
def test_torchrun_ranks(case, summary, details):
    with running(*ALONE, *torchrun(case)) as process:
        (finding,) = report_when(lambda it: it["findings"], process.pid)["findings"]
    assert (finding["summary"], finding["details"]) == (summary, details)


@pytest.mark.frameworks
@pytest.mark.parametrize(("case", "waiting"), [("slow_groups", 2), ("busy_groups", 4)])
def test_separate_groups_are_no_mismatch(case, waiting, tmp_path):
    def have_arrived(report):
        return sum(bool(each["group"]) and case in own_frames(each) for each in threads(report)) == waiting

    with running(*ALONE, toolchain.frameworks_python(), TORCH, case, tmp_path / "store") as process:
        assert report_when(have_arrived, process.pid)["findings"] == []


@pytest.mark.frameworks
@pytest.mark.parametrize(("kind", "paused", "told"), [("gloo", 1, 1), ("gloo", 2, 2), ("mpi", 4, 1)])
def test_pause_names_ranks_in_different_collectives(debug, new_debug, kind, paused, told):
    """One paused rank is enough under Gloo. MPI's ranks run while they wait, so all must be paused."""
    words = torchrun("mismatch") if kind == "gloo" else ["mpiexec.mpich", "-n", "4", PYTHON, MPI, "mismatch"]
    with running(*ALONE, *words) as process:
        report = report_when(lambda it: it["findings"], process.pid)
        pids = [each["pid"] for each in report["processes"] if each["rank"]]
        sessions = [debug, *(new_debug() for _ in range(paused - 1))]
        for session, pid in zip(sessions, pids, strict=False):
            session.start("attach", session.configuration(python=None, processId=pid))
        for session in sessions:
            session.client.request("pause", {"threadId": 0})
        for session in sessions:
            session.wait_stop()
        for line in report["findings"][0]["details"]:
            wait_for(lambda line=line: sum(line in each.output("console") for each in sessions) >= told, line)


@contextlib.contextmanager
def cluster(kind, folder):
    """Yields the words that run a command on the head node."""
    packages = toolchain.BUILD / "cluster"
    assert packages.exists(), f"{packages} is missing: run scripts/setup --frameworks"
    # Slurm sets the groups of each task, which only the real root may do.
    user = ["--map-root-user"] if kind == "ssh" else []
    apart = ["unshare", *user, "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
    with running(*apart, "bash", Source("hangs/cluster.sh"), kind, folder, packages) as head:
        read_until(head.stdout.fileno(), "ready")
        inside = Path(f"/proc/{head.pid}/task/{head.pid}/children").read_text().split()[0]
        spaces = ["--net", "--uts", "--pid", "--mount", *["--user", "--preserve-credentials"] * len(user)]
        yield ["nsenter", f"--target={inside}", *spaces, "env", f"SLURM_CONF={folder}/slurm.conf"]


@pytest.mark.frameworks
def test_hosts_over_ssh(tmp_path):
    mpiexec = [
        "mpiexec.mpich",
        "-launcher",
        "ssh",
        "-iface",
        "switch",
        "-hosts",
        "node1:2,node2:2",
        "-n",
        "4",
    ]
    settings = ["-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", "eth0"]
    with cluster("ssh", tmp_path) as head, running(*head, *mpiexec, *settings, PYTHON, MPI, "mismatch"):
        report = report_when(is_mismatch, "--hosts", "node1,node2", wrapper=head)
        partial = stacks("--hosts", "node3,node2", "--host-timeout", "8", wrapper=head)
        absent = stacks("--hosts", "node1", "--remote-command", "/absent/dap-proxy", wrapper=head)
    assert {(it["rank"]["number"], it["host"]) for it in report["processes"] if it["rank"]} == {
        (0, "node1"),
        (1, "node1"),
        (2, "node2"),
        (3, "node2"),
    }
    assert partial.stdout.startswith("No report from node3: ssh got no answer within 8 seconds.\n")
    assert "Not among these processes: ranks 0, 1\n" in partial.stdout and "on node2)" in partial.stdout
    assert absent.returncode == 1 and "--remote-command" in absent.stdout


@pytest.mark.frameworks
def test_a_slurm_job(tmp_path):
    srun = ["srun", "--nodes=2", "--ntasks=4", PYTHON, hangs.JOBS, "by_rank"]
    with cluster("slurm", tmp_path) as head, running(*head, *srun):
        report = report_when(lambda it: it["findings"], "--slurm", "1", wrapper=head)
        out = stacks("--slurm", "1", wrapper=head).stdout
        unknown = stacks("--slurm", "99", wrapper=head)
    assert len(report["processes"]) == 4, json.dumps([each["command"] for each in report["processes"]])
    assert (
        out.startswith("rank 2 (pid ")
        and "on node2): Deadlock" in out
        and "\nranks 0, 1, 3, MainThread" in out
    )
    assert unknown.returncode == 1 and "Invalid job id" in unknown.stderr
