"""Looks at live processes twice, and disturbs them as little as possible.

A sleeping thread is read through /proc and never woken. A running one is halted while it is unwound.
"""

import functools
import time
from collections.abc import Callable, Iterable, Sequence

import attrs

from dap_proxy.arch import cpu, ptrace
from dap_proxy.cpython.interpreter import Interpreter, find_version
from dap_proxy.diagnosis import communicators, process_groups, ranks
from dap_proxy.diagnosis.causes import collectives
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.reading import Capture, Reader, describe
from dap_proxy.diagnosis.records import Job, Origin, Process, State, Thread, WaitKind
from dap_proxy.diagnosis.spinning import SAMPLE_SECONDS, Spinning, place_of, settled
from dap_proxy.diagnosis.waits import Waits
from dap_proxy.errors import UserError
from dap_proxy.process import halting, procfs
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess, SyscallState

# The time between the looks, and the longer one for which a finding must last.
_GLANCE_SECONDS, _STARE_SECONDS = 0.02, 0.5
_ATTEMPTS = 3
# More processor time than a halt itself takes.
_WAKING_NANOSECONDS = 2_000_000
# How long sampling may take, and how long for a thread that keeps the GIL from others. A halt through
# lldb takes a good part of a second on a loaded machine.
_SAMPLING_SECONDS, _SUSPECT_SECONDS = 0.05, 20

# Takes a process id, a thread id, and what to do with the registers. See `halting.halt`.
Halt = Callable[[int, int, halting.Visit], bool]


def halt_directly(pid: int, tid: int, visit: halting.Visit) -> bool:
    return halting.halt(tid, visit)


def _registers(call: SyscallState) -> dict[str, int]:
    return {
        **dict(zip(cpu.SYSCALL_ARGUMENTS, call.arguments, strict=False)),
        cpu.SP: call.sp,
        cpu.PC: call.pc,
    }


class _Subject:
    """One process, from the first look to the last."""

    def __init__(self, pid: int, shared: dict[str, Library], with_locals: bool, halt: Halt) -> None:
        """Raises OSError if the process is gone, or may not be read."""
        self._halt = functools.partial(halt, pid)
        self._process = process = LiveProcess(pid)
        self._before = {tid: procfs.activity(tid) for tid in process.threads()}
        self._problems: list[str] = []
        self._spinning = Spinning(process, self._halt)
        self._moved: set[int] = set()
        libraries = Libraries(process, shared=shared)
        self._reader = reader = Reader(process, libraries, self._interpreter(libraries), with_locals)
        captures = ((tid, self._capture(tid)) for tid in self._before)
        self._captures = {tid: capture for tid, capture in captures if capture}
        if strays := [
            tid for tid, it in self._captures.items() if not all(each.library for each in it.machine)
        ]:
            libraries.refresh(with_generated=True)
            self._captures |= {tid: capture for tid in strays if (capture := self._capture(tid))}
        waits = Waits(reader, self._captures)
        self._threads = [
            reader.thread(tid, capture, State.RUNNING, waits.of(tid))
            for tid, capture in self._captures.items()
        ]
        if libraries.unreadable and not all(capture.is_whole for capture in self._captures.values()):
            self._problems.append(
                f"Stacks may be cut short, since {min(libraries.unreadable)} cannot be read."
            )
        self._record = reader.record(self._threads)
        self._halted: list[bool] = []
        self._worked = procfs.activity(pid).nanoseconds
        self._latest: tuple[Thread, ...] = ()

    def communicates(self) -> bool:
        return any(collectives.call_in(thread.frames) for thread in self._threads)

    def read_groups(self) -> None:
        interpreter, groups = self._reader.interpreter, None
        if interpreter and any(
            it.function.startswith("c10d::") for each in self._threads for it in each.native
        ):
            frames = [frame for capture in self._captures.values() for frame in capture.python]
            groups = process_groups.Groups(self._process, interpreter, frames)
            self._record = attrs.evolve(self._record, rank=groups.rank())
        for at, thread in enumerate(self._threads):
            if collectives.call_in(thread.frames):
                capture = self._captures[thread.tid]
                group = groups.of(capture.python) if groups else communicators.of(self._reader, capture)
                self._threads[at] = attrs.evolve(thread, group=group)

    def _interpreter(self, libraries: Libraries) -> Interpreter | None:
        library = next((each for each in libraries if each.exported("PyEval_EvalCode")), None)
        if not library:
            return None

        def symbol(name: str) -> int | None:
            # The program may hold the copy of a data symbol that everyone uses.
            return (libraries.program and libraries.program.exported(name)) or library.exported(name)

        try:
            version = find_version(self._process, symbol, library.path)
            return Interpreter(
                self._process, version, symbol, pid=self._process.own_pid, outer_id=self._process.outer_id
            )
        except UserError as error:
            self._problems.append(f"Its Python frames are left out. {error}")
            return None

    def _capture(self, tid: int) -> Capture | None:
        """None for a thread that has ended."""
        reader, found = self._reader, []
        for _ in range(_ATTEMPTS):
            turns, place = procfs.activity(tid).turns, place_of(tid)
            if not place or not place.pc:
                break
            found = [reader.capture(tid, _registers(place), place if place.number >= 0 else None)]
            if place == place_of(tid) and procfs.activity(tid).turns == turns:
                # Only the registers may tell of a halted thread's system call.
                if found[0].is_whole and (place.number >= 0 or ptrace.REMEMBERS_SYSCALL):
                    return found[0]
                break
        stat = procfs.stat(tid)
        if not stat or stat.state in "ZX":
            return None

        def visit(registers: dict[str, int]) -> None:
            call = self._process.halted_syscall(tid, registers)
            found.append(reader.capture(tid, registers, call))

        # Nothing halts a thread that waits for a disk.
        if stat.state != "D" and self._halt(tid, visit) and stat.state == "S":
            self._before[tid] = settled(tid)
        if found:
            return found[-1]
        if not (stat := procfs.stat(tid)) or stat.state in "ZX":
            return None
        tracer = procfs.status(tid, "TracerPid")
        reason = (
            f"process {tracer[0]} is debugging it" if tracer and tracer != ["0"] else "it cannot be halted"
        )
        self._problems.append(f"Thread {tid} is running and {reason}, so only its Python frames are shown.")
        return reader.capture(tid, {}, None)

    def is_suspect(self, tid: int) -> bool:
        is_wanted = any(each.wait and each.wait.kind is WaitKind.GIL for each in self._threads)
        return is_wanted and tid == self._record.gil_holder

    def busy(self) -> list[int]:
        """The threads that may be spinning in native code. A Python loop keeps its state on the heap."""

        def is_native(capture: Capture) -> bool:
            origins = (describe(machine)[0].origin for machine in capture.machine if machine.library)
            return next((it for it in origins if it is not Origin.SYSTEM), Origin.PYTHON) is not Origin.PYTHON

        return [
            tid
            for tid, capture in self._captures.items()
            if capture.machine and is_native(capture) and (self.is_suspect(tid) or not place_of(tid))
        ]

    def sample(self, tid: int) -> bool:
        """False once there are enough samples."""
        return self._spinning.sample(tid, self._before[tid] if self.is_suspect(tid) else None)

    def _has_left_call(self, thread: Thread) -> bool:
        """Native code may go from one collective to the next under the same Python frames."""
        if not (call := collectives.call_in(thread.frames)):
            return False
        if not (capture := self._capture(thread.tid)):
            return True
        # A running thread that another debugger holds does not say.
        if not capture.machine:
            return False
        now = self._reader.thread(thread.tid, capture, thread.state, None)
        return collectives.call_in(now.frames) != call or collectives.is_copying(now, bool(capture.call))

    def _again(self, thread: Thread, is_close: bool) -> Thread:
        tid = thread.tid
        place = place_of(tid)
        has_run = not place or procfs.activity(tid).turns != self._before[tid].turns
        if (has_run and self._reader.python_frames(tid) != self._captures[tid].python) or (
            has_run and is_close and self._has_left_call(thread)
        ):
            self._moved.add(tid)
        if not has_run:
            is_halted = place and place.number < 0 and (stat := procfs.stat(tid)) and stat.state in "tT"
            state = State.STOPPED if is_halted and not self._captures[tid].call else State.BLOCKED
        elif self._spinning.has_spun(tid) and tid not in self._moved:
            state = State.SPINNING
        else:
            call = self._captures[tid].call
            state = State.WAKING if call and call.number != cpu.Syscall.SCHED_YIELD else State.RUNNING
        return attrs.evolve(thread, state=state, stays=tid not in self._moved)

    def record(self, is_close: bool) -> Process:
        """The stacks of the first look, and how each thread has fared since."""
        threads = tuple(self._again(thread, is_close) for thread in self._threads)
        stat = procfs.stat(self._process.pid)
        is_halted, earlier = bool(stat and stat.state in "tT"), self._worked
        self._worked = procfs.activity(self._process.pid).nanoseconds
        # A debugger also halts a running process for moments, which are long ones on a busy machine.
        self._halted.append(is_halted and self._worked - earlier < _WAKING_NANOSECONDS)
        # Halting wakes each thread, so of a process that is paused meanwhile the look before that counts.
        if not self._halted[-1] or all(self._halted):
            self._latest = threads
        return attrs.evolve(
            self._record,
            threads=self._latest,
            is_halted=2 * sum(self._halted) > len(self._halted),
            problem=" ".join(dict.fromkeys(self._problems)),
        )


def _sample(subjects: Iterable[_Subject]) -> None:
    start = time.monotonic()
    busy = [(subject, tid) for subject in subjects for tid in subject.busy()]
    while busy:
        busy = [
            (subject, tid)
            for subject, tid in busy
            if time.monotonic() - start < (_SUSPECT_SECONDS if subject.is_suspect(tid) else _SAMPLING_SECONDS)
            and subject.sample(tid)
        ]
        time.sleep(SAMPLE_SECONDS)


def look(
    pids: Sequence[int],
    refusal: Callable[[int, OSError], str],
    with_locals: bool = False,
    is_patient: bool = False,
    halt: Halt = halt_directly,
    is_frozen: bool = False,
) -> Job:
    """`refusal` words why a process cannot be read. `is_patient` takes the longer look in any case.

    With `is_frozen` the caller keeps every thread halted, so that waiting would show nothing new.
    """
    shared: dict[str, Library] = {}
    subjects: dict[int, _Subject] = {}
    problems: dict[int, str] = {}
    facts = {}
    # The first look at the last process, from which the time between the looks counts.
    start = time.monotonic()
    for pid in pids:
        start = time.monotonic()
        try:
            subjects[pid] = _Subject(pid, shared, with_locals, halt)
        except OSError as error:
            problems[pid] = refusal(pid, error)
        if (stat := procfs.stat(pid)) and not stat.has_ended:
            rank = ranks.from_environment(procfs.environment(pid))
            facts[pid] = stat, tuple(procfs.command(pid)), rank
    # Finding the groups of a process that is in no collective takes a search of its modules.
    for subject in subjects.values() if any(it.communicates() for it in subjects.values()) else ():
        subject.read_groups()

    def record(pid: int, is_close: bool) -> Process:
        stat, command, rank = facts[pid]
        process = subjects[pid].record(is_close) if pid in subjects else Process(pid, problem=problems[pid])
        # A launcher's number may be the node's, if the program starts its ranks by itself.
        rank = process.rank if process.rank and not (rank and rank.size == process.rank.size) else rank
        return attrs.evolve(process, parent=stat.parent, is_forked=stat.is_forked, command=command, rank=rank)

    def again(seconds: float) -> Job:
        time.sleep(max(start + seconds - time.monotonic(), 0))
        return Job(tuple(record(pid, is_close=seconds > _GLANCE_SECONDS) for pid in facts))

    if is_frozen:
        return again(0)
    _sample(subjects.values())
    job = again(_GLANCE_SECONDS)
    if is_patient or diagnose(job):
        # A thread in a loop could be at the same place at two looks by chance, but hardly at all of these.
        start = time.monotonic()
        for fraction in (0.2, 0.45, 0.7, 1):
            job = again(fraction * _STARE_SECONDS)
    return job
