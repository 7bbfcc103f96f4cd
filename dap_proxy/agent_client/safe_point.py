"""Finds or makes a thread that may run Python while the native debugger holds the program.

A thread that has the GIL, outside the interpreter's own code, knows that every other Python thread stands
at a safe point. Without a GIL, `gathering.py` has to bring that about.
"""

import itertools
import signal
from collections.abc import Iterable

import anyio

from dap_proxy.agent import words
from dap_proxy.agent_client import gathering
from dap_proxy.agent_client.installation import Installation
from dap_proxy.arch import cpu
from dap_proxy.arch.assembler import local_variables, when
from dap_proxy.cpython.interpreter import Interpreter, Patch, ThreadState
from dap_proxy.cpython.world import Status
from dap_proxy.errors import UserError
from dap_proxy.native import signals
from dap_proxy.process.backtrace import backtrace
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.run_loop import Until
from dap_proxy.target.safety import Hazard, Unsafe, hazard
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

HELPER_NAME = "dap-proxy"
# A `sigset_t` of all signals but those that an instruction causes.
ASYNCHRONOUS_SIGNALS = signals.ASYNCHRONOUS_SIGNALS.ljust(128, b"\0")
RETRY_SECONDS = 0.002
_SIGSET_WORDS = 16


class Isolation:
    """Hides the frozen threads from the interpreter, and keeps signal handlers out, while one runs Python."""

    def __init__(self, target: Target, interpreter: Interpreter, tid: int) -> None:
        self._process = target.live
        own, world = target.thread_states().get(tid), interpreter.world
        self._interpreter, self._state = interpreter, own
        others = [state.address for state in interpreter.threads() if state != own] if world else []
        if world:
            # The call may turn the GIL on, which a thread then takes only after it has been detached.
            self._apply([world.asking_to_yield(it.address) for it in interpreter.attached() if it != own])
        self._gil = self._apply(interpreter.private_gil(own))
        self._others = self._apply(world.hiding(others) if world else [])
        self._own = self._apply(
            interpreter.main_thread(0) + (world.freeing(own.address) if world and own else [])
        )

    def _apply(self, patches: list[Patch]) -> list[Patch]:
        undo = [Patch(patch.address, self._process.read(patch.address, len(patch.data))) for patch in patches]
        for patch in patches:
            self._process.write(patch.address, patch.data)
        return undo

    def hide(self, threads: Iterable[ThreadState]) -> None:
        """For attached threads that have come to a breakpoint while they were let run."""
        if world := self._interpreter.world:
            self._own += self._apply([world.detaching(each.address) for each in threads])

    def share(self, with_python: bool) -> None:
        """For before other threads run: the native ones, or all."""
        self._apply(self._gil + self._others * with_python)
        self._gil, self._others = [], [] if with_python else self._others

    def end(self) -> None:
        self._apply(self._own)
        self.share(with_python=True)
        if self._state:
            self._apply(self._interpreter.looking_for_signals(self._state))


class SafePoint:
    """Where no thread of the program will do, it starts a helper, which lives until it is dismissed.

    The helper waits for the GIL like any other thread, so it does no harm to a program that is wedged.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self.installed: Installation | None = None
        self._hook: Hook | None = None
        # The helper that is waited for, or 0, and all that there have been.
        self.helper = 0
        self._helpers: set[int] = set()

    async def installation(self, tid: int) -> Installation:
        self.installed = self.installed or await Installation.find_or_make(self._target, tid)
        return self.installed

    def forget_interpreter(self) -> None:
        self.installed, self.helper = None, 0

    def has_started(self, tid: int) -> bool:
        return tid in self._helpers

    def is_ours(self, tid: int) -> bool:
        """Whether a thread is a helper, perhaps one that is ending, or that an earlier session has left."""
        return tid in self._helpers or self._target.process.thread_name(tid) == HELPER_NAME

    @property
    def is_reached(self) -> bool:
        """The helper has the GIL, and waits at its breakpoint."""
        target = self._target
        return bool(self.helper and target.threads.is_kept(self.helper) and target.is_attached(self.helper))

    def dismiss(self) -> None:
        for event in self._target.threads.pending:
            if event.tid == self.helper:
                self._target.threads.dismiss(event)
                self.helper = 0

    @property
    def _is_forking(self) -> bool:
        """A child's interpreter has yet to start its GIL anew, and to drop the states of other threads."""
        return bool(self.installed and self.installed.read(words.ADOPTED))

    async def summon(self, alone: bool) -> None:
        """Starts the helper, unless every thread is inside the memory allocator. It halts the program."""
        target = self._target
        if self.helper or self._is_forking:
            return
        await target.threads.halt()
        for tid in filter(self.is_ours, set(target.process.threads()) - self._helpers):
            if await self._take_over(tid):
                return
        for tid in target.process.threads():
            # A thread that was caught just short of a breakpoint would lose that hit.
            is_due = not target.threads.is_kept(tid) and target.sites.at(
                (await target.native.registers(tid))[cpu.PC]
            )
            if not is_due and await hazard(target, tid, between_calls=True) is not Hazard.ALLOCATOR:
                return await self._start(tid, alone)

    async def _take_over(self, tid: int) -> bool:
        """An earlier session's helper that still waits would get the GIL ahead of a new one, and waste it."""
        target = self._target
        frames = backtrace(target.process, target.libraries, await target.native.registers(tid))
        for callee, caller in itertools.pairwise(frames):
            name = callee.library and not caller.library and callee.library.name_at(callee.lookup_pc)
            if name == "PyGILState_Ensure":
                await target.sites.add(Hook(caller.pc, gathering.ignore, is_inherited=False))
                self.helper = tid
                self._helpers.add(tid)
                return True
        return False

    async def _start(self, tid: int, alone: bool) -> None:
        target, function = self._target, self._target.calls.function
        natives = (await self.installation(tid)).natives
        if self._is_forking:
            return
        if self._hook is None or self._hook.address != natives.address("safe_point"):
            self._hook = Hook(natives.address("safe_point"), gathering.ignore, is_inherited=False)
            await target.sites.add(self._hook)
        error, thread, clock, mask, *_ = local_variables(3 + _SIGSET_WORDS)
        # The helper inherits the mask, so the program's signals never land on it.
        results = await target.calls.call(
            tid,
            function("pthread_sigmask")(signal.SIG_BLOCK, ASYNCHRONOUS_SIGNALS, mask.address),
            error.set(function("pthread_create")(thread.address, 0, natives.address("helper"), 0).as_int()),
            function("pthread_sigmask")(signal.SIG_SETMASK, mask.address, 0),
            when(
                error.equals(0),
                function("pthread_getcpuclockid")(thread, clock.address),
                function("pthread_setname_np")(thread, HELPER_NAME.encode()),
                function("pthread_detach")(thread),
            ),
            alone=alone,
        )
        await target.threads.halt()
        if results[error.number]:
            raise UserError("The program cannot start another thread, which the debugger needs for a moment.")
        # The id of a thread's clock has the complement of the thread's own id above three bits.
        self.helper = target.process.outer_id(~results[clock.number] % 2**32 >> 3)
        self._helpers = {each for each in self._helpers if target.process.has_thread(each)} | {self.helper}

    async def reach(self, seconds: float, alone: bool) -> None:
        """Runs the helper, alone or with the program, until it has the GIL or the time is up.

        Alone, it may get no further than to ask the holder for the GIL, which that then gives up at once.
        """
        target, deadline = self._target, anyio.current_time() + seconds
        while not self.is_reached and anyio.current_time() < deadline:
            await self.summon(alone)
            if alone and (not self.helper or self._has_asked()):
                break
            await target.loop.run(
                Until(lambda: self.is_reached, [self.helper] if alone else None), RETRY_SECONDS
            )
        await target.threads.halt()

    def _has_asked(self) -> bool:
        interpreter, call = self._target.interpreter, self._target.live.syscall(self.helper)
        if self._target.lacks_gil:
            # It waits for a stop of the world to end, or for a lock that a frozen thread has.
            return bool(call and call.number == cpu.Syscall.FUTEX)
        return bool(
            interpreter
            and call
            and call.first_argument in interpreter.gil_range()
            and interpreter.is_gil_wanted()
        )

    async def choose(self, tid: int, stop: Stop | None) -> int:
        """The thread to run Python on: if it can, this one. The program is halted. Raises Unsafe."""
        target, interpreter, holder = self._target, self._target.interpreter, self._target.gil_holder()
        if not interpreter or not interpreter.initialized():
            raise Unsafe(Hazard.NO_INTERPRETER)
        if stop and (stop.signal or stop.hidden_frames):
            raise Unsafe(Hazard.CRASHED)
        if target.lacks_gil:
            return await self._choose_without_gil(tid, stop)
        if self.is_reached:
            return self.helper
        if interpreter.collecting():
            raise Unsafe(Hazard.COLLECTING)
        if holder and holder not in (tid, stop and stop.tid):
            raise Unsafe(Hazard.GIL_TAKEN)
        thread = holder or tid or (stop.tid if stop else 0)
        if interpreter.is_in_subinterpreter(thread):
            raise Unsafe(Hazard.SUBINTERPRETER)
        is_vouched_for = bool(stop and stop.between_calls and stop.tid == thread)
        obstacle = await hazard(target, thread, is_vouched_for) if thread else Hazard.WAITS_FOR_GIL
        if obstacle and thread and not holder and obstacle is not Hazard.ALLOCATOR:
            await self.reach(1, alone=True)
            if self.is_reached:
                return self.helper
        if obstacle:
            raise Unsafe(obstacle)
        return thread

    # Without a GIL

    def _staying(self, stop: Stop | None) -> list[int]:
        """The thread that the editor shows as stopped at a certain place in native code, if any."""
        return [stop.tid] if stop and not stop.report and stop.reason is not StopReason.PAUSE else []

    async def _gather(self, stop: Stop | None) -> bool:
        staying = self._staying(stop)
        return await gathering.gather(
            self._target, lambda tid: tid in staying or (tid == self.helper and self.is_reached)
        )

    async def prepare(self, stop: Stop) -> None:
        """Before a stop is shown, so that no thread has to move once the user has seen where it is."""
        target = self._target
        if not (stop.report or stop.signal or stop.hidden_frames) and target.lacks_gil:
            await self._gather(stop)

    async def _obstacle(self, tid: int, stop: Stop | None) -> Hazard | None:
        target, interpreter = self._target, self._target.interpreter
        assert interpreter and interpreter.world
        if interpreter.is_in_subinterpreter(tid):
            return Hazard.SUBINTERPRETER
        state, call = target.thread_states().get(tid), await target.calls.syscall_of(tid)
        is_suspended = state and interpreter.world.status(state.address) == Status.SUSPENDED
        # Such a thread may be halfway through attaching.
        if (is_suspended and call and call.number in cpu.FUTEX_CALLS) or (
            state and state == interpreter.world_stopper()
        ):
            return Hazard.WORLD_STOPPING
        is_vouched_for = bool(stop and stop.between_calls and stop.tid == tid)
        return await hazard(target, tid, is_vouched_for or await gathering.is_at_safe_point(target, tid))

    async def _choose_without_gil(self, tid: int, stop: Stop | None) -> int:
        target, staying = self._target, self._staying(stop)
        if not all(map(target.process.has_thread, target.attached())):
            raise Unsafe(Hazard.FORKING)
        for each in staying:
            if (obstacle := await self._obstacle(each, stop)) and target.is_attached(each):
                raise Unsafe(obstacle)
        if not await self._gather(stop):
            raise Unsafe(Hazard.BUSY_THREAD)
        if not target.lacks_gil:
            # A thread has begun an import meanwhile.
            return await self.choose(tid, stop)
        if self.is_reached and not tid:
            return self.helper
        wanted = [each for each in (tid, stop.tid if stop else 0) if each]
        obstacle = None
        for each in [*wanted, *target.attached()]:
            if not (obstacle := await self._obstacle(each, stop)):
                return each
        if not self.is_reached and obstacle is not Hazard.ALLOCATOR:
            await self.reach(1, alone=True)
        if not self.is_reached:
            raise Unsafe(obstacle or Hazard.WORLD_STOPPING)
        return self.helper
