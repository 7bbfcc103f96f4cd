"""Asks several machines for their part of a job, over ssh or through srun, and merges the reports."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from dap_proxy.diagnosis import serial
from dap_proxy.diagnosis.records import Job, Process
from dap_proxy.errors import UserError

_MOST_AT_ONCE = 256
_HOST = re.compile(r"\w[\w.@:%-]*")
_JOB = re.compile(r"[0-9]+([_+][0-9]+)?")
_REPORT_START = '{"version":'


def _run(command: list[str], seconds: float) -> subprocess.CompletedProcess[str]:
    # srun would take the settings of a surrounding job for its own.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SLURM_") or name.startswith("SLURM_CONF")
    }
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
            env=environment,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} got no answer within {seconds:g} seconds.") from None
    except OSError as error:
        raise UserError(f"{command[0]} cannot be run: {error.strerror}.") from None


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.strip().splitlines()
    return " ".join(lines[-2:]) or f"{done.args[0]} exited with status {done.returncode}."


def _output(command: list[str], seconds: float) -> list[str]:
    done = _run(command, seconds)
    if done.returncode:
        raise UserError(f"{command[0]} has failed: {_complaint(done)}")
    return done.stdout.split()


def _slurm_nodes(job: str, seconds: float) -> tuple[str, list[str]]:
    """The job's own id, which for an array's task is not the one that squeue shows, and its nodes."""
    if not _JOB.fullmatch(job):
        raise UserError(f"{job!r} is not the id of a Slurm job. `squeue --me` lists yours.")
    words = _output(["squeue", "--noheader", "--states=RUNNING", f"--jobs={job}", "--format=%A %N"], seconds)
    if len(words) != 2:
        problem = "is an array: name one of its tasks, as in 123_4" if words else "is not running"
        raise UserError(f"Slurm job {job} {problem}.")
    return words[0], _output(["scontrol", "show", "hostnames", words[1]], seconds)


def _ask(host: str, command: list[str], seconds: float) -> list[Process] | str:
    """A host's processes, or why it gave none."""
    try:
        done = _run(command, seconds)
    except UserError as error:
        return str(error)
    # A login script may print something first.
    _, start, rest = done.stdout.partition(_REPORT_START)
    if not start:
        is_absent = done.returncode == 127 or "No such file" in done.stderr or "No module" in done.stderr
        return _complaint(done) + " Say where dap-proxy is there with --remote-command." * is_absent
    try:
        return serial.processes_from_json(json.JSONDecoder().raw_decode(start + rest)[0], host)
    except (LookupError, TypeError, ValueError) as error:
        return f"Its report cannot be read ({error}). Install the same dap-proxy on every host."


def look(options: argparse.Namespace) -> Job:
    try:
        program = shlex.split(options.remote_command or "") or [sys.executable, "-m", "dap_proxy"]
    except ValueError as error:
        raise UserError(f"--remote-command is not a command: {error}.") from None
    words = [*program, "stacks", "--json", *["--locals"] * options.locals]
    words += [f"--match={options.match}"] if options.match else []
    command: Callable[[str], list[str]]
    if options.slurm is not None:
        job, hosts = _slurm_nodes(options.slurm, options.host_timeout)
        # The job's own steps have taken all of its processors and memory.
        srun = ["srun", f"--jobid={job}", "--overlap", "--nodes=1", "--ntasks=1", "--mem=0", "--mpi=none"]

        def command(host: str) -> list[str]:
            return [*srun, f"--nodelist={host}", *words, f"--part-of={job}"]
    else:
        hosts = list(dict.fromkeys(options.hosts.replace(",", " ").split()))
        if not hosts or not all(map(_HOST.fullmatch, hosts)):
            raise UserError(f"{options.hosts!r} is not a list of host names, such as node1,node2.")

        def command(host: str) -> list[str]:
            return ["ssh", "-T", "-o", "BatchMode=yes", "--", host, shlex.join([*words, "--part-of="])]

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        answers = list(pool.map(lambda host: _ask(host, command(host), options.host_timeout), hosts))
    silent = {host: answer for host, answer in zip(hosts, answers, strict=True) if isinstance(answer, str)}
    processes = tuple(each for answer in answers if not isinstance(answer, str) for each in answer)
    if not processes and not silent:
        raise UserError("The hosts have no such processes of yours. Without a launcher's ranks, use --match.")
    return Job(processes, silent)
