"""A job as text: the diagnosis, then each distinct stack once."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dap_proxy.cli.screen import Screen, Style
from dap_proxy.diagnosis import grouping, ranks, wording
from dap_proxy.diagnosis.causes import collectives
from dap_proxy.diagnosis.grouping import Group, Member
from dap_proxy.diagnosis.records import Finding, Frame, Job, Origin, Process, State

# Of a deep stack, so many frames from the top and from the bottom are shown.
_TOP, _BOTTOM = 20, 5
_MOST_PIDS = 6
_INSTALLED = re.compile(r".*/((site|dist)-packages|lib(64)?/python3\.\d+t?)/")
_STATES = {State.WAKING: "asleep, wakes at times"}


def _short_path(path: str) -> str:
    return _INSTALLED.sub("", path).removeprefix(os.path.join(os.getcwd(), ""))


def _unfolded(frames: Sequence[Frame]) -> list[Frame]:
    """Glue and the runtimes go, but for the call that the program itself has made into them at the top."""
    depth = len(list(itertools.takewhile(lambda frame: frame.origin is Origin.SYSTEM, frames)))
    named = [frame for frame in frames[:depth] if not frame.function.startswith("+")]
    rest = [frame for frame in frames[depth:] if frame.origin not in (Origin.GLUE, Origin.SYSTEM)]
    # A stripped library's frames have no names, and yet say where the thread is.
    top = [frame for frame in frames[depth : depth + 1] if frame not in rest[:1] and frame.function[0] == "+"]
    return [*(named or frames[:depth])[-1:], *top, *rest]


def _shortened(frames: list[Frame]) -> list[Frame | int]:
    """A number stands for frames left out: a framework's that call the user's code, or a deep stack's."""
    shown: list[Frame | int] = []
    for is_foreign, group in itertools.groupby(
        frames, lambda it: it.is_python and it.origin is not Origin.USER
    ):
        run = list(group)
        is_below_user = any(isinstance(each, Frame) and each.origin is Origin.USER for each in shown)
        shown += [len(run)] if is_foreign and is_below_user and len(run) > 1 else run
    if len(shown) > _TOP + _BOTTOM + 1:
        shown[_TOP:-_BOTTOM] = [sum(each if isinstance(each, int) else 1 for each in shown[_TOP:-_BOTTOM])]
    return shown


class Overview:
    def __init__(
        self, screen: Screen, job: Job, findings: Sequence[Finding], all_frames: bool, all_threads: bool
    ) -> None:
        self._paint = screen.paint
        self._job = job
        self._findings = findings
        self._all_frames, self._all_threads = all_frames, all_threads
        self._ranks, self._titles = ranks.of_job(job), ranks.titles(job)

    def lines(self) -> list[str]:
        job, findings = self._job, self._findings
        involved = {process for finding in findings for process, _ in finding.threads}
        blamed = {thread for finding in findings for _, thread in finding.threads}
        launchers = set() if self._all_threads else grouping.launchers(job) - involved
        shown: list[Member] = []
        idle: list[Member] = []
        for process, thread in job.threads():
            if process not in launchers:
                is_idle = not self._all_threads and thread not in blamed and grouping.is_idle(process, thread)
                (idle if is_idle else shown).append((process, thread))
        groups = grouping.group(shown, job, findings)
        footer = []
        if idle:
            names = Counter(re.sub(r"[-_ ]?\d+", "", thread.name) for _, thread in idle)
            footer.append(
                "Asleep in pools: " + ", ".join(f"{count} {name}" for name, count in names.most_common())
            )
        if launchers:
            footer.append(
                "Launched by: "
                + wording.listed([self._titles[it] for it in job.processes if it in launchers])
            )
        blocks = [
            list(self._remarks()),
            *self._diagnosis(),
            *(list(self._group(group)) for group in groups),
            [self._paint(line, Style.FAINT) for line in footer],
        ]
        return [line for block in blocks if block for line in ("", *block)][1:]

    def _who(self, processes: Sequence[Process]) -> str:
        processes = list(dict.fromkeys(processes))
        if len(processes) == 1:
            return self._titles[processes[0]]
        numbers = [self._ranks[each].number for each in processes if each in self._ranks]
        others = [each for each in processes if each not in self._ranks]
        parts = [ranks.named(numbers)] if numbers else []
        if others:
            pids = [f"{each.host}:{each.pid}".lstrip(":") for each in others]
            more = ", ..." if len(pids) > _MOST_PIDS else ""
            parts.append(
                f"{len(others)} process{'es' * (len(others) > 1)} ({', '.join(pids[:_MOST_PIDS])}{more})"
            )
        return " and ".join(parts)

    def _remarks(self) -> Iterator[str]:
        paint, job = self._paint, self._job
        for process in job.processes:
            if process.test:
                yield paint(f"In test {process.test}: {self._titles[process]}", Style.STRONG)
        for host, reason in job.silent_hosts.items():
            yield paint(f"No report from {host}: {reason}", Style.WARNING)
        remarks: dict[str, list[Process]] = {}
        for process in job.processes:
            for text in (process.problem, *process.remarks):
                remarks.setdefault(text, []).append(process)
        for text, processes in remarks.items():
            if text:
                yield paint(f"{self._who(processes)}: {text}", Style.WARNING)
        size = max((rank.size for rank in self._ranks.values()), default=0)
        unseen = set(range(size)) - {rank.number for rank in self._ranks.values()}
        if unseen and not any(finding.cause == "rank-gone" for finding in self._findings):
            yield paint(f"Not among these processes: {ranks.named(unseen)}", Style.WARNING)

    def _diagnosis(self) -> Iterator[list[str]]:
        """Workers that hang alike get one finding between them."""
        alike: dict[object, list[Finding]] = {}
        for finding in self._findings:
            places = tuple(wording.whereabouts(thread) for _, thread in finding.threads)
            alike.setdefault((finding.cause, places), []).append(finding)
        for findings in alike.values():
            summary, *rest = findings[0].lines
            processes = [process for finding in findings for process, _ in finding.threads]
            if len(self._job.processes) > 1 and findings[0].cause not in collectives.CAUSES:
                summary = f"{self._who(processes)}: {summary}"
            yield [self._paint(summary, Style.BAD), *map(self._paint, rest)]

    def _group(self, group: Group) -> Iterator[str]:
        paint, (process, thread) = self._paint, group.members[0]
        names = list(dict.fromkeys(each.name for _, each in group.members))
        processes = list(dict.fromkeys(each for each, _ in group.members))
        if len(group.members) == 1:
            threads = wording.name(process, thread.tid) if len(process.threads) > 1 else thread.name
        else:
            is_one_each = len(processes) == len(group.members) and len(names) == 1
            threads = names[0] if is_one_each else f"{len(group.members)} threads ({wording.listed(names)})"
        states = dict.fromkeys(_STATES.get(each.state, each.state.value) for _, each in group.members)
        facts = [wording.waiting(process, thread) or " or ".join(states)]
        facts += ["holds the GIL"] * (thread.tid == process.gil_holder)
        facts += ["attached"] * (thread.tid in process.attached)
        yield paint(f"{self._who(processes)}, {threads}: {'; '.join(facts)}", Style.STRONG)
        frames = list(group.frames) if self._all_frames else _unfolded(group.frames)
        for each in frames if self._all_frames else _shortened(frames):
            if isinstance(each, int):
                yield "    " + paint(f"({each} frames folded)", Style.FAINT)
            else:
                yield from self._frame(each)
        if len(group.members) > 1 and any(frame.locals for frame in frames):
            yield "    " + paint(
                f"(the variables are those of {thread.name} in {self._titles[process]})", Style.FAINT
            )

    def _frame(self, frame: Frame) -> Iterator[str]:
        paint = self._paint
        where = (
            f" at {_short_path(frame.file)}:{frame.line}"
            if frame.file
            else frame.library and f" in {frame.library}"
        )
        yield f"    {paint(frame.function, Style.PYTHON if frame.is_python else Style.NATIVE)}{paint(where)}"
        for name, value in frame.locals:
            yield f"        {paint(name, Style.NAME)} = {paint(value)}"
