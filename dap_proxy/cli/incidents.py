"""The crashes and hangs of one `dap-proxy run`, for the terminal and for `--report`."""

import json
import os
from collections.abc import Iterable

import anyio.to_thread
import attrs

from dap_proxy.cli.overview import Overview
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.cli.stacks import refusal
from dap_proxy.diagnosis import looking, serial
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.reading import TEST_VARIABLE
from dap_proxy.diagnosis.records import Job
from dap_proxy.process import procfs
from dap_proxy.protocol.wire import Json


def _inherited_test(pid: int) -> str:
    """The test that has started a process, unless that is the one which has started this command too."""
    test = procfs.environment(pid).get(TEST_VARIABLE, "")
    return "" if test == os.environ.get(TEST_VARIABLE) else test.removesuffix(" (call)")


class Incidents:
    def __init__(self, report: str | None, all_frames: bool, all_threads: bool) -> None:
        """Raises OSError if the report cannot be written, which is better known before a long job."""
        self._report = report and os.path.abspath(report)
        self._all_frames, self._all_threads = all_frames, all_threads
        self._out = Screen(1)
        self._entries: list[Json] = []
        self.run = 1
        self.has_crash = False
        self.write(None)

    def write(self, status: int | None) -> None:
        """The report is written after each incident, since a scheduler may kill this process next."""
        if self._report:
            report = {
                "version": serial.VERSION,
                "status": status,
                "runs": self.run,
                "incidents": self._entries,
            }
            with open(self._report, "w") as file:
                json.dump(report, file)

    def _add(self, job: Job, entry: Json) -> None:
        tests = [process.test for process in job.processes if process.test]
        self._entries.append({"run": self.run, "tests": tests, **entry})
        try:
            self.write(None)
        except OSError as error:
            Screen(2).say(f"dap-proxy: {self._report} cannot be written: {error.strerror}.", Style.WARNING)

    async def hang(self, kind: str, heading: str, roots: Iterable[int], halt: looking.Halt) -> None:
        """Prints the stacks and the diagnosis of these processes and their descendants."""
        pids = procfs.with_descendants(roots, procfs.parents())
        job = await anyio.to_thread.run_sync(lambda: looking.look(pids, refusal, halt=halt))
        findings = diagnose(job)
        lines = Overview(self._out, job, findings, self._all_frames, self._all_threads).lines()
        self._out.show("", self._out.paint(heading, Style.BAD), *lines, "")
        self._add(job, {"kind": kind, "description": heading, "job": serial.to_json(job, findings)})

    async def stop(self, pid: int, stop: Json, halt: looking.Halt) -> str:
        """Takes note of a stop for a crash or an exception, and returns the id of the test that it is in."""
        job = await anyio.to_thread.run_sync(lambda: looking.look([pid], refusal, halt=halt))
        job = Job(tuple(attrs.evolve(it, test=it.test or _inherited_test(pid)) for it in job.processes))
        name = stop.get("text", "")
        is_crash = name.startswith("SIG") or name.endswith("Sanitizer")
        self.has_crash |= is_crash
        entry = {
            "kind": "crash" if is_crash else "exception",
            "name": name,
            "pid": pid,
            "tid": stop["threadId"],
        }
        self._add(job, {**entry, "description": stop.get("description", ""), "job": serial.to_json(job, [])})
        return next((process.test for process in job.processes), "")
