"""The `nan` filter for NumPy and for the user's native code. PyTorch's part is `agent.nan`.

NumPy checks the processor's flags after each operation, and warns through a function that gets a breakpoint.
For native code, each thread is made to trap on an invalid operation, before that has written its result.
"""

import functools
import itertools
import mmap
import re
import signal
import struct

from dap_proxy.arch import cpu, floats
from dap_proxy.arch.assembler import Local, when
from dap_proxy.binary.elf import PAGE
from dap_proxy.breakpoints.table import NAN_FILTER, BreakpointTable
from dap_proxy.inspection.stacks import python_frames
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

_DEPTH = 200
# Stepping over a trap takes milliseconds, so native code is no longer watched after this many in one run.
_MOST_STEPS = 300
# glibc's `struct sigaction`, with its handler and its flags.
_ACTION, _SA_SIGINFO = struct.Struct("<Q128xi12x"), 4
_WARNERS = ("PyErr_WarnFormat", "PyErr_WarnEx")
_WARNING = re.compile(r"invalid value encountered in (.+)")
# These give no float.
_NO_NAN = re.compile(r"cast|less|greater|equal|not_equal|sign|.*_equal")
_NO_TRAPS = (
    f"On {cpu.NAME}, the NaN filter watches NumPy and PyTorch but not your native code, since the processor "
    "does not trap there. Use a conditional breakpoint such as `x != x`.\n"
)


def _stop(tid: int, description: str, between_calls: bool = False) -> Stop:
    info = {"exceptionId": "NaN", "description": description, "breakMode": "always"}
    return Stop(StopReason.EXCEPTION, tid, exception=info, between_calls=between_calls)


class FirstNan:
    """Stops once for each line."""

    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        self._warning_hooks: list[Hook] = []
        self._seen: set[object] = set()
        self._is_trapping = self._guards_forks = False
        # Threads that trap by the program's own wish, and whose SIGFPE is therefore the program's.
        self._own: set[int] = set()
        # By thread, the return at which it begins to trap again.
        self._returns: dict[int, Hook] = {}
        self._steps = 0
        # Threads whose trap was still waiting for its turn when the traps were turned off.
        self._overtaken: set[int] = set()
        self._is_running = False
        # The addresses of the handler of SIGFPE, and of the action that it has replaced.
        self._handler = self._previous = 0
        if target.is_live:
            target.watchers.append(self._libraries_changed)

    @property
    def _is_on(self) -> bool:
        return NAN_FILTER in self._table.filters

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        await self.update()

    async def update(self) -> None:
        """Follows the filter and the libraries."""
        target = self._target
        if not self._is_on:
            self._seen.clear()
            while self._warning_hooks:
                await target.sites.remove(self._warning_hooks.pop())
        elif not self._warning_hooks and any(
            it.name.startswith("_multiarray_umath") for it in target.libraries
        ):
            for name in _WARNERS:
                hook = Hook(target.calls.address(name), functools.partial(self._on_warning, name))
                self._warning_hooks.append(hook)
                await target.sites.add(hook)
        is_wanted = self._is_on and self._is_running and self._steps < _MOST_STEPS
        is_wanted = is_wanted and any(map(target.code.has_user_code, target.libraries))
        if is_wanted and not floats.CAN_TRAP:
            if self._is_new(_NO_TRAPS):
                target.observer.say(_NO_TRAPS)
        elif is_wanted != self._is_trapping:
            await self._switch_all(is_wanted)

    async def set_running(self, is_running: bool) -> None:
        """No thread traps during a stop, where the user's expressions run, or after the debugger has left."""
        if is_running != self._is_running:
            self._is_running, self._steps = is_running, 0
            await self.update()

    # NumPy

    async def _on_warning(self, name: str, tid: int) -> Stop | None:
        target, registers = self._target, await self._target.native.registers(tid)
        caller = (await self._frames(tid, 2))[-1].library
        if not (caller and caller.name.startswith("_multiarray_umath")):
            return None
        texts = [
            registers[each] for each in (cpu.ARGUMENTS[2:5] if name == _WARNERS[0] else cpu.ARGUMENTS[1:2])
        ]
        message = target.process.c_string(texts[0])
        if message == b"%s encountered in %s":
            message %= tuple(map(target.process.c_string, texts[1:]))
        found = _WARNING.fullmatch(message.decode(errors="replace"))
        place = next((it.location for it in python_frames(target, tid) if it.kind is Kind.USER), None)
        if not found or _NO_NAN.fullmatch(found[1]) or not self._is_new((place, found[1])):
            return None
        return _stop(tid, f"NumPy's {found[1]} has made a NaN from numbers.", between_calls=True)

    def _is_new(self, place: object) -> bool:
        is_new = place not in self._seen
        self._seen.add(place)
        return is_new

    # Native code

    async def _switch(self, tid: int, traps: bool) -> bool:
        """Gives whether the thread trapped before."""
        before = await self._target.calls.call(tid, floats.READ_STATUS, floats.set_trapping(traps))
        return floats.is_trapping(before[0])

    async def _switch_all(self, traps: bool) -> None:
        """A new thread takes the setting from the one that starts it."""
        target, self._is_trapping = self._target, traps
        await target.threads.halt()
        while self._returns:
            await target.sites.remove(self._returns.popitem()[1])
        if traps:
            self._own.clear()
            await self._guard_forks()
        else:
            self._overtaken |= {it.tid for it in target.threads.pending if it.detail == signal.SIGFPE}
        for tid in target.process.threads():
            if tid not in self._own and await self._switch(tid, traps) and traps:
                self._own.add(tid)
        if not self._own:
            await self._rescue(traps)

    async def _rescue(self, traps: bool) -> None:
        """A thread that traps after the debugger was killed must not die of it, so SIGFPE gets a handler."""
        target = self._target
        tid, sigaction = target.process.threads()[0], target.calls.function("sigaction")
        if not self._handler:
            self._previous = (await target.calls.map(tid, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)).start
            code = floats.rescuing_handler(self._previous, sigaction, target.calls.function("raise"))
            self._handler = await target.calls.reserve(tid, len(code))
            target.live.write(self._handler, code)
        # The program may have put a handler of its own in the place of this one.
        now, ours = Local(0), _ACTION.pack(self._handler, _SA_SIGINFO)
        change = (
            when(now.differs(self._handler), sigaction(signal.SIGFPE, ours, self._previous))
            if traps
            else when(now.equals(self._handler), sigaction(signal.SIGFPE, self._previous, 0))
        )
        await target.calls.call(tid, sigaction(signal.SIGFPE, 0, now.address), change)

    async def _guard_forks(self) -> None:
        """A child that no debugger follows would die of the trap."""
        if not self._guards_forks:
            target, self._guards_forks = self._target, True
            tid, code = target.process.threads()[0], floats.stop_trapping_function()
            target.live.write(address := await target.calls.reserve(tid, len(code)), code)
            await target.calls.call(tid, target.calls.function("__register_atfork")(0, 0, address, 0))

    async def _frames(self, tid: int, count: int = _DEPTH) -> list[MachineFrame]:
        target = self._target
        frames = backtrace(target.process, target.libraries, await target.native.registers(tid))
        return list(itertools.islice(frames, count))

    async def caused(self, tid: int) -> bool:
        """For a SIGFPE. Its details are no guide, since a call on the thread may have replaced them."""
        target = self._target
        if not self._guards_forks or tid in self._own:
            return False
        instruction = (await target.native.disassemble((await target.native.registers(tid))[cpu.PC], 1))[0]
        if not floats.can_trap(instruction.text):
            return False
        if tid in self._overtaken:
            self._overtaken.remove(tid)
            return True
        return floats.has_trapped((await target.calls.call(tid, floats.READ_STATUS))[0])

    async def on_trap(self, tid: int, may_stop: bool) -> Stop | None:
        """Without a stop, the thread gets past the instruction with the result that it would have had."""
        target, frames = self._target, await self._frames(tid)
        if not (self._is_trapping and may_stop):
            await self._switch(tid, False)
            return None
        # The C library's `log` and `sqrt` count as their caller's own arithmetic.
        maker = next((it for it in frames if kind_of(it.library) is not Kind.SYSTEM), frames[0])
        is_users = bool(maker.library and target.code.has_user_code(maker.library))
        if is_users and (cause := floats.cause((await target.native.disassemble(frames[0].pc, 1))[0].text)):
            place = await self._user_line(frames)
            if place and self._is_new(place):
                cause = cause if maker is frames[0] else "a math function's argument is outside its domain"
                return _stop(tid, f"This line is about to make a NaN: {cause}.")
        await self._switch(tid, False)
        if not is_users and kind_of(maker.library) is not Kind.INTERPRETER:
            await self._trap_after(tid, frames[frames.index(maker) + 1 :])
        elif self._steps < _MOST_STEPS - 1:
            self._steps += 1
            await target.threads.step_instruction(tid)
            await self._switch(tid, True)
        else:
            self._steps = _MOST_STEPS
            target.observer.say(
                f"Native code has met a NaN {_MOST_STEPS} times. It is not watched until the next stop.\n"
            )
            await self.update()
        return None

    async def _user_line(self, frames: list[MachineFrame]) -> object:
        for machine in frames:
            if kind_of(machine.library) is Kind.INTERPRETER:
                break
            for frame in await self._target.code.frames(machine):
                if frame.kind is Kind.USER:
                    return frame.location
        return None

    async def _trap_after(self, tid: int, callers: list[MachineFrame]) -> None:
        """A library may meet a million NaNs in one call. So the thread traps again only after it."""
        code = self._target.code
        for caller in callers:
            if kind_of(caller.library) is not Kind.THIRD_PARTY or (
                caller.library and code.has_user_code(caller.library)
            ):
                self._returns[tid] = Hook(
                    caller.pc, functools.partial(self._on_return, tid, caller.sp), tid=tid
                )
                await self._target.sites.add(self._returns[tid])
                return

    async def _on_return(self, owner: int, sp: int, tid: int) -> None:
        if tid == owner and tid in self._returns and (await self._target.native.registers(tid))[cpu.SP] >= sp:
            await self._target.sites.remove(self._returns.pop(tid))
            await self._switch(tid, True)
