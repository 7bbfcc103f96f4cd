"""`dap-proxy stacks`: where a job's threads are, and why it hangs."""

import argparse
import contextlib
import json
import math
import os
import sys

from dap_proxy.cli.overview import Overview
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.diagnosis import looking, ranks, serial
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.records import Job
from dap_proxy.errors import UserError
from dap_proxy.process import descriptors, procfs
from dap_proxy.session import ptrace

_USAGE = """dap-proxy stacks [options] PID...
       dap-proxy stacks [options] --match TEXT
       dap-proxy stacks [options] --hosts HOST,... [--match TEXT]
       dap-proxy stacks [options] --slurm JOB"""
_DESCRIPTION = "Prints the Python and C++ stacks of processes and their descendants, and says why they hang."
_MOST_PID = 1 << 22


def _pid(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and 0 < int(text) <= _MOST_PID):
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id. To choose by name, use --match.")
    return int(text)


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dap-proxy stacks", _USAGE, _DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("pids", nargs="*", type=_pid, metavar="PID", help="a process, with all its descendants")
    add("--match", metavar="TEXT", help="your processes whose command line has this text")
    add("--locals", action="store_true", help="show the variables of your Python frames")
    add("--json", action="store_true", help="print every thread and frame as JSON")
    add("--all-frames", action="store_true", help="show folded frames too")
    add("--all-threads", action="store_true", help="show the stacks of idle threads and launchers too")
    remote = parser.add_mutually_exclusive_group().add_argument
    remote("--hosts", metavar="HOST,...", help="ask these machines over ssh, by default for all your ranks")
    remote("--slurm", metavar="JOB", help="ask the nodes of this Slurm job through srun")
    add("--host-timeout", type=seconds, default=20, metavar="SECONDS", help="how long a host may take (20)")
    add(
        "--remote-command", metavar="COMMAND", help="dap-proxy on the hosts; the default is this installation"
    )
    # How a host is asked for its part. The value is the id of a Slurm job, or empty.
    add("--part-of", help=argparse.SUPPRESS)
    return parser


def refusal(pid: int, error: OSError) -> str:
    remedy = ptrace.remedy(pid, "Run this with sudo, or start the job with `dap-proxy run`.")
    return f"Its memory cannot be read ({error.strerror}). {remedy}"


def _is_like_this(pid: int) -> bool:
    """Whether a process is this command, or the shell, sudo or srun that has started it."""
    command = " ".join(procfs.command(pid))
    return pid == os.getpid() or "dap-proxy stacks " in command or "dap_proxy stacks " in command


def _search(options: argparse.Namespace, parents: dict[int, int]) -> list[int]:
    """The user's processes that the options ask for, and the launchers of those that are ranks."""
    found, ranked = [], []
    for pid in parents:
        if procfs.is_anothers(pid) or _is_like_this(pid):
            continue
        environment = procfs.environment(pid)
        rank = ranks.from_environment(environment)
        is_in_job = not options.part_of or environment.get("SLURM_JOB_ID") == options.part_of
        is_wanted = (
            options.match in " ".join(procfs.command(pid)) if options.match else options.part_of or rank
        )
        if is_in_job and is_wanted:
            found.append(pid)
            ranked += [pid] if rank and rank.local_size else []
    # A parent that has no rank, and is not the process that adopts orphans, has launched the rank.
    launchers = {parents[pid] for pid in ranked if parents[pid] not in found and parents.get(parents[pid])}
    return procfs.with_descendants([*sorted(launchers), *found], parents)


def _look_here(options: argparse.Namespace) -> Job:
    parents = procfs.parents()
    # A thread's id stands for its process.
    roots = [int((procfs.status(pid, "Tgid") or [pid])[0]) for pid in options.pids]
    if missing := [pid for pid in roots if pid not in parents]:
        raise UserError(f"There is no process {missing[0]}, or it has ended.")
    pids = procfs.with_descendants(roots, parents) if roots else _search(options, parents)
    if not pids and options.part_of is None:
        raise UserError(f"No process of yours has {options.match!r} in its command line.")
    pids = [pid for pid in pids if pid != os.getpid()]
    return looking.look(pids, refusal, options.locals, is_patient=options.part_of is not None)


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(argv)
    is_remote = options.hosts is not None or options.slurm is not None
    if options.pids and (is_remote or options.match):
        parser.error("give either process ids, or --match, --hosts or --slurm.")
    if not (options.pids or options.match or is_remote or options.part_of is not None):
        parser.error("name a process id, or use --match, --hosts or --slurm.")
    descriptors.raise_limit()
    out = Screen(sys.stdout.fileno())
    try:
        if is_remote:
            from dap_proxy.cli import hosts

            job = hosts.look(options)
        else:
            job = _look_here(options)
    except UserError as error:
        Screen(sys.stderr.fileno()).say(f"dap-proxy: {error}", Style.WARNING)
        return 1
    except KeyboardInterrupt:
        return 130
    findings = diagnose(job)
    if options.json:
        out.show(json.dumps(serial.to_json(job, findings)))
    else:
        out.show(*Overview(out, job, findings, options.all_frames, options.all_threads).lines())
    return 0 if any(process.threads for process in job.processes) else 1
