"""Pause, and the diagnosis that goes with it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import anyio.abc

from dap_proxy import lazy
from dap_proxy.control.runner import Phase, Runner
from dap_proxy.process import procfs
from dap_proxy.target.events import Stop
from dap_proxy.target.target import Target

if TYPE_CHECKING:
    from dap_proxy.diagnosis.records import Job
    from dap_proxy.inspection import diagnosis
else:
    diagnosis = lazy.module("dap_proxy.inspection.diagnosis")

_MOST_WATCH_SECONDS = 5


def _may_spin(target: Target) -> bool:
    """Python code grants a request for the GIL at once, so one that stands is a request to native code."""
    holder = target.interpreter and target.interpreter.is_gil_wanted() and target.gil_holder()
    return bool(holder and (stat := procfs.stat(holder)) and stat.state == "R")


def _may_be_rank(target: Target) -> bool:
    names = map(target.process.thread_name, target.process.threads())
    return any(it.name.startswith("libmpi") for it in target.libraries) or any(
        name.startswith(("pt_gloo", "pt_nccl")) for name in names
    )


class Pausing:
    """A halted thread looks the same whether it was stuck or not, so a suspect is watched before it halts."""

    def __init__(self, say: Callable[[str], None], tasks: anyio.abc.TaskGroup) -> None:
        self._say = say
        self._tasks = tasks
        self._is_watching = False
        self._before: Job | None = None

    def pause(self, runner: Runner, tid: int) -> None:
        """A second request does not wait."""
        target, self._before = runner.target, None
        if (
            self._is_watching
            or runner.phase is not Phase.RUNNING
            or not (_may_spin(target) or _may_be_rank(target))
        ):
            runner.pause(tid)
        else:
            self._is_watching = True
            self._tasks.start_soon(self._watch_and_pause, runner, tid)

    async def _watch_and_pause(self, runner: Runner, tid: int) -> None:
        run, before = runner.agent.serial, None
        with anyio.move_on_after(_MOST_WATCH_SECONDS):
            before = await diagnosis.before_pause(runner.target)
        self._is_watching = False
        # A stop in the meantime has answered the request.
        if not runner.stop and runner.agent.serial == run:
            self._before = before
            runner.pause(tid)

    async def explain(self, runner: Runner, stop: Stop) -> None:
        before, self._before = self._before, None
        async with runner.target.loop.lock.held():
            if runner.stop is not stop:
                return
            job = await diagnosis.frozen(runner.target)
        lines = await diagnosis.at_pause(runner.target, job, before)
        if lines and runner.stop is stop:
            self._say("\n".join([*lines, ""]))
