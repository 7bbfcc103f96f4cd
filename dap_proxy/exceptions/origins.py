"""Where in C++ a Python exception was thrown.

A throw counts as an origin only if a catch block for that very object ends with a new Python exception set.
From then on it is known by the exception's message object, so no other exception can be taken for it.
"""

import contextlib
import itertools
import re
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar

import anyio
from attrs import frozen

from dap_proxy.arch import cpu
from dap_proxy.cpython.interpreter import ThreadState
from dap_proxy.cpython.pending import PendingError
from dap_proxy.exceptions import cxx
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.memory import Unreadable
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

# Recording rests for REST_SECONDS after this many throws within BURST_SECONDS.
# The stops themselves count towards that time, so it must hold them even on a very busy machine.
MOST_THROWS, BURST_SECONDS, REST_SECONDS = 30, 10, 5
# A binding's translators catch one exception several times.
_MOST_CATCHES = 5 * MOST_THROWS
_MOST_KEPT = 256
_DEPTH = 200
# These only carry an exception that Python has raised, or steer a binding's own search.
_RELAY_TYPE = re.compile(r".*(error_already_set|python_error|EnvErrorAlreadySet|next_overload)$")

_T = TypeVar("_T")


@frozen
class Throw:
    type: str
    # From the caller of `__cxa_throw` down to the newest Python frame.
    machine: list[MachineFrame]

    @classmethod
    async def read(cls, target: Target, tid: int) -> "Throw":
        """Of a thread at the entry of `__cxa_throw`."""
        registers, state = await target.native.registers(tid), target.thread_states().get(tid)
        python = target.interpreter.frames(state) if target.interpreter and state else []
        anchor = python[0].anchor if python else 0
        machine = backtrace(target.process, target.libraries, registers)
        above_python = itertools.takewhile(lambda frame: not frame.sp <= anchor < (frame.cfa or 0), machine)
        return cls(
            cxx.type_name(target.process, registers[cpu.ARGUMENTS[1]]),
            [*itertools.islice(above_python, 1, _DEPTH)],
        )

    async def frames(self, target: Target) -> list[NativeFrame]:
        """This has the debugger read symbols."""
        frames = [frame for machine in self.machine for frame in await target.code.frames(machine)]
        return [frame for frame in frames if frame.kind not in (Kind.SYSTEM, Kind.INTERPRETER)]


def _keep(kept: dict[int, _T], key: int, value: _T) -> None:
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]


class Origins:
    def __init__(self, target: Target) -> None:
        self._target = target
        # By the address of the C++ object, and by that of the Python exception's message.
        self._thrown: dict[int, Throw] = {}
        self._translated: dict[int, Throw] = {}
        self._throws: deque[float] = deque(maxlen=MOST_THROWS)
        self._catches: deque[float] = deque(maxlen=_MOST_CATCHES)

    def forget_throws(self) -> None:
        """For when recording ends: an object that is thrown unseen may take the address of a known one."""
        self._thrown.clear()
        self._throws.clear()
        self._catches.clear()

    @property
    def is_overworked(self) -> bool:
        return any(
            len(times) == times.maxlen and times[-1] - times[0] < BURST_SECONDS
            for times in (self._throws, self._catches)
        )

    def _pending(self, state: ThreadState | None) -> PendingError | None:
        interpreter = self._target.interpreter
        error = (
            PendingError(self._target.process, interpreter.layout, state) if interpreter and state else None
        )
        return error if error and error.is_set() else None

    async def on_throw(self, tid: int) -> None:
        target = self._target
        self._throws.append(anyio.current_time())
        thrown = (await target.native.registers(tid))[cpu.ARGUMENTS[0]]
        self._thrown.pop(thrown, None)
        with contextlib.suppress(Unreadable):
            if not self._pending(target.thread_states().get(tid)):
                throw = await Throw.read(target, tid)
                if not _RELAY_TYPE.match(throw.type):
                    _keep(self._thrown, thrown, throw)

    async def on_caught(self, tid: int) -> None:
        """For a thread at the entry of `_Unwind_DeleteException`, with which a catch block ends."""
        target, process = self._target, self._target.live
        self._catches.append(anyio.current_time())
        record = (await target.native.registers(tid))[cpu.ARGUMENTS[0]]
        with contextlib.suppress(Unreadable):
            thrown, attached = cxx.thrown_object(process, record), target.attached()
            if thrown not in self._thrown or tid not in attached:
                return
            error = self._pending(attached[tid])
            if error and (message := error.new_message()) and cxx.was_thrown(process, thrown):
                # A second reference keeps the string for good, so that no other object gets its address.
                process.write(error.count_of(message), (2).to_bytes(4, "little"))
                _keep(self._translated, message, self._thrown[thrown])

    def exported(self) -> list[Any]:
        """As JSON, for the session that a dormant child is handed over to."""
        return [
            [message, throw.type, [[frame.registers, frame.lookup_pc] for frame in throw.machine]]
            for message, throw in self._translated.items()
        ]

    def take_over(self, exported: list[Any]) -> None:
        at = self._target.libraries.at
        for message, name, frames in exported:
            machine = [MachineFrame(registers, at(pc), pc, None) for registers, pc in frames]
            self._translated[message] = Throw(name, machine)

    def of(self, arguments: Sequence[int]) -> Throw | None:
        """Takes the addresses of a Python exception's `args`."""
        return next((self._translated[each] for each in arguments if each in self._translated), None)
