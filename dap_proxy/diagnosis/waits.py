"""What a sleeping thread waits for, and which threads can end that wait."""

import itertools
import os
import re
import struct
from collections.abc import Iterator, Mapping

from dap_proxy.arch import cpu
from dap_proxy.cpython import interpreter as cpython
from dap_proxy.diagnosis.reading import Capture, Reader, describe, thread_object
from dap_proxy.diagnosis.records import Origin, Wait, WaitKind
from dap_proxy.process.live import SyscallState

_WAIT, _LOCK_PI, _WAIT_BITSET, _COMMAND, _PRIVATE = 0, 6, 9, 0x7F, 0x80
_MUTEX_LOCK = re.compile(r"pthread_mutex_(cond_|timed|clock)?lock")
# glibc's `pthread_mutex_t` begins with the futex, a count and the owner's thread id.
_MUTEX = struct.Struct("<i4xi")
# The machine frames between a Python lock's method and the system call, and more than their bytes.
_LOCK_DEPTH, _LOCK_BYTES = 10, 2048
_JOINS = ("join", "_wait_for_tstate_lock")


def _in_threading(frame: cpython.Frame, *names: str) -> bool:
    return frame.name in names and os.path.basename(frame.filename) == "threading.py"


class Waits:
    """The waits of one process. A thread's own says little until a second look finds it still there."""

    def __init__(self, reader: Reader, captures: Mapping[int, Capture]) -> None:
        self._reader = reader
        self._captures = captures
        self._gil = reader.interpreter.gil_range() if reader.interpreter else range(0)

    def of(self, tid: int) -> Wait | None:
        capture, reader = self._captures[tid], self._reader
        call = capture.call
        if for_world := self._for_world(tid, call):
            return for_world
        # A wait with a timeout that a stop has interrupted goes on under another number.
        if not call or call.number not in (cpu.Syscall.FUTEX, cpu.Syscall.RESTART_SYSCALL):
            return None
        address, operation, expected, timeout = call.arguments[:4]
        if operation & _COMMAND not in (_WAIT, _LOCK_PI, _WAIT_BITSET):
            return None
        if address in self._gil:
            holder = reader.gil_holder()
            return Wait(WaitKind.GIL, "the GIL", (holder,) if holder and holder != tid else ())
        frames = (describe(machine)[0] for machine in capture.machine)
        runtime = list(itertools.takewhile(lambda frame: frame.origin is Origin.SYSTEM, frames))
        if any(_MUTEX_LOCK.search(frame.function) for frame in runtime):
            wait: Wait | None = self._mutex(call)
        elif int.from_bytes(reader.process.read_some(address, 4), "little") != expected % 2**32:
            # It has been woken, and was halted before it could run.
            wait = None
        else:
            is_interpreters = any(
                describe(machine)[0].origin is Origin.PYTHON
                for machine in capture.machine[len(runtime) :][:1]
            )
            # Another process may end a wait that is not private. libstdc++'s futures never mark theirs.
            is_own = operation & _PRIVATE or any("__atomic_futex" in frame.function for frame in runtime)
            signal = Wait(WaitKind.SIGNAL, "another thread") if is_own else None
            wait = (
                self._native_join(call) or (self._python(tid, address) if is_interpreters else None) or signal
            )
        return wait._replace(has_timeout=bool(timeout)) if wait else None

    def _for_world(self, tid: int, call: SyscallState | None) -> Wait | None:
        interpreter = self._reader.interpreter
        if not (interpreter and interpreter.world and (stopper := interpreter.world_stopper())):
            return None
        if tid == stopper.tid:
            others = tuple(each for each in self._reader.attached() if each != tid)
            return Wait(WaitKind.WORLD_STOP, "the world to stop", others) if others else None
        words = (interpreter.world.status_address(it.address) for it in self._reader.states.get(tid, ()))
        if call and interpreter.locks.awaited(call.first_argument) in words:
            return Wait(WaitKind.WORLD_START, "the world to start again", (stopper.tid,))
        return None

    def _mutex(self, call: SyscallState) -> Wait:
        address, operation = call.arguments[:2]
        word, owner = _MUTEX.unpack(
            self._reader.process.read_some(address, _MUTEX.size).ljust(_MUTEX.size, b"\0")
        )
        owner = self._reader.process.outer_id(owner)
        # The owner of a mutex that processes share may be alive elsewhere.
        is_known = word and owner > 0 and (operation & _PRIVATE or owner in self._captures)
        return Wait(WaitKind.MUTEX, f"the mutex at {address:#x}", (owner,) if is_known else ())

    def _native_join(self, call: SyscallState) -> Wait | None:
        """`pthread_join` waits for the kernel to clear the word that holds the other thread's id."""
        _, operation, expected = call.arguments[:3]
        other = self._reader.process.outer_id(expected % 2**32)
        # Small values are the states of locks, though a container's threads have such ids too.
        is_join = not operation & _PRIVATE and expected % 2**32 > 2 and other in self._captures
        return Wait(WaitKind.JOIN, "the end", (other,)) if is_join else None

    def _python(self, tid: int, semaphore: int) -> Wait | None:
        interpreter, capture = self._reader.interpreter, self._captures[tid]
        # A Condition waits for a lock of its own, which whoever notifies will release.
        if not interpreter or not capture.python or _in_threading(top := capture.python[0], "wait"):
            return None
        if _in_threading(top, *_JOINS):
            ident = interpreter.objects.attributes(dict(interpreter.locals(top)).get("self", 0)).get(
                "_ident", 0
            )
            text = interpreter.objects.describe(ident).text
            return Wait(WaitKind.JOIN, "the end", self._with_ident(int(text))) if text.isdigit() else None
        if _in_threading(top, "_shutdown"):
            return Wait(WaitKind.JOIN, "the end", tuple(self._non_daemons(interpreter, tid)))
        lock = interpreter.locks.behind(semaphore, self._pointers(capture))
        if not lock:
            return None
        owners = self._with_ident(lock.owner) if lock.owner else self._inside(interpreter, lock.address)
        return Wait(WaitKind.LOCK, f"the {lock.kind} {_variable(interpreter, top, lock.address)}", owners)

    def _with_ident(self, ident: int) -> tuple[int, ...]:
        return tuple(tid for tid, states in self._reader.states.items() if states[0].ident == ident)[:1]

    def _non_daemons(self, interpreter: cpython.Interpreter, waiter: int) -> Iterator[int]:
        for tid, capture in self._captures.items():
            flag = thread_object(interpreter, capture.python).get("_daemonic", 0)
            if tid != waiter and interpreter.objects.describe(flag).text == "False":
                yield tid

    def _pointers(self, capture: Capture) -> set[int]:
        """The lock is `self` in a C function, so it is in a register or in the newest part of the stack."""
        data = self._reader.process.read_some(capture.machine[0].sp, _LOCK_BYTES)
        words = {*memoryview(data[: len(data) & -8]).cast("Q")}
        return words.union(*(frame.registers.values() for frame in capture.machine[:_LOCK_DEPTH]))

    def _inside(self, interpreter: cpython.Interpreter, lock: int) -> tuple[int, ...]:
        """The one thread in a `with` block of a Lock. One that waits on a Condition may have let go of it."""
        inside = tuple(
            tid
            for tid, capture in self._captures.items()
            if not any(_in_threading(frame, "wait") for frame in capture.python[:1])
            if any(lock in interpreter.locks.entered(frame) for frame in capture.python)
        )
        return inside if len(inside) == 1 else ()


def _variable(interpreter: cpython.Interpreter, frame: cpython.Frame, address: int) -> str:
    """What the waiting code calls an object."""
    own = dict(interpreter.locals(frame))
    members = (
        (f"self.{name}", value) for name, value in interpreter.objects.attributes(own.get("self", 0)).items()
    )
    names = itertools.chain(own.items(), members, interpreter.globals(frame))
    name = next((name for name, value in names if value == address), None)
    return f"`{name}`" if name else f"at {address:#x}"
