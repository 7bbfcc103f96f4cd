"""Tells a thread that spins from one that computes, by whether its registers and its stack repeat."""

import time
from collections.abc import Callable

from dap_proxy.arch import cpu, floats
from dap_proxy.process import halting, procfs
from dap_proxy.process.live import LiveProcess, SyscallState

# A thread must run for so long between two samples, or equal samples would say nothing.
SAMPLE_SECONDS = 0.0003
# The fewest samples that must repeat an earlier one for a thread to count as spinning, and the most taken.
_REPEATS, _SAMPLES = 3, 100
_SAMPLED_STACK_BYTES, _NEAR_BYTES = 1024, 24
_SETTLE_SECONDS = 0.05
# The longest sleep between two turns of a loop that polls.
_NAP_SECONDS = 0.15


def place_of(tid: int) -> SyscallState | None:
    """Where a thread stands, unless it runs. Outside a system call, the number is -1."""
    fields = procfs.read(f"{tid}/task/{tid}/syscall").split()
    if len(fields) < 3:
        return None
    *arguments, sp, pc = (int(field, 16) for field in fields[1:])
    return SyscallState(int(fields[0]), tuple(arguments), sp, pc)


def settled(tid: int) -> procfs.Activity:
    """A sleeping thread that was halted has to run to fall asleep again, which is not its own doing."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not place_of(tid) and time.monotonic() < deadline:
        time.sleep(SAMPLE_SECONDS)
    return procfs.activity(tid)


class Spinning:
    """The samples of one process."""

    def __init__(self, process: LiveProcess, halt: Callable[[int, halting.Visit], bool]) -> None:
        self._process = process
        self._halt = halt
        self._samples: dict[int, list[tuple[int, object]]] = {}
        # By thread, how much it had run at its last sample, and when that was.
        self._last: dict[int, tuple[procfs.Activity, float]] = {}

    def sample(self, tid: int, before: procfs.Activity | None) -> bool:
        """Takes a sample if the thread has run since the last. False once there are enough.

        With `before`, its activity at the first look, a thread is sampled also while it sleeps.
        """
        samples, place, now = self._samples.setdefault(tid, []), place_of(tid), procfs.activity(tid)
        last, since = self._last.setdefault(tid, (before or procfs.Activity(0, 0), time.monotonic()))
        if not self._process.has_thread(tid) or (place and not (before and place.number >= 0)):
            return False
        if place and now.turns == last.turns:
            return time.monotonic() - since < _NAP_SECONDS
        if not place and now.nanoseconds < last.nanoseconds + SAMPLE_SECONDS * 1e9:
            return True
        # A halt makes the kernel write how long a sleep has left, so a sleeper's stack is read before it.
        asleep = place and self._process.read_some(place.sp, _SAMPLED_STACK_BYTES)

        def visit(registers: dict[str, int]) -> None:
            stack = asleep or self._process.read_some(registers[cpu.SP], _SAMPLED_STACK_BYTES)
            names = cpu.CALLEE_SAVED if asleep else cpu.REGISTERS
            code = self._process.read_some(registers[cpu.PC] - _NEAR_BYTES, 2 * _NEAR_BYTES)
            # The vector registers are not sampled, so arithmetic on them counts as a new state.
            news = len(samples) if floats.has_arithmetic(code) else None
            samples.append((registers[cpu.PC], (*map(registers.get, names), stack, news)))

        is_halted = self._halt(tid, visit)
        self._last[tid] = settled(tid) if place else procfs.activity(tid), time.monotonic()
        return is_halted and len(samples) < _SAMPLES and self.has_spun(tid) is None

    def has_spun(self, tid: int) -> bool | None:
        """None while the samples leave it open.

        A computation keeps showing new states at an instruction that it was seen at before. A spin has a few
        such states too, in a function that it calls twice, but soon only repeats itself.
        """
        samples = self._samples.get(tid, [])
        repeats = len(samples) - len(set(samples))
        changes = len(set(samples)) - len({pc for pc, _ in samples})
        if changes > repeats + _REPEATS:
            return False
        return repeats >= _REPEATS * (1 + changes) or None
