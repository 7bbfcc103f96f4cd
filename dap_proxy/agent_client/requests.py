"""Requests to the agent, at either kind of stop, and ending one that does not end by itself.

At a Python stop a request goes to a parked thread, by its connection. While the native debugger holds the
program, it is a call on a borrowed thread, which runs alone.
"""

import contextlib
import json
import signal
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import anyio
from attrs import frozen

from dap_proxy.agent import words
from dap_proxy.agent_client.installation import Installation
from dap_proxy.agent_client.parked import ParkedThreads
from dap_proxy.agent_client.safe_point import ASYNCHRONOUS_SIGNALS, Isolation
from dap_proxy.arch import cpu
from dap_proxy.arch.assembler import local_variables, value, when
from dap_proxy.arch.cpu import Syscall
from dap_proxy.cpython import calling
from dap_proxy.cpython.interpreter import Frame
from dap_proxy.errors import UserError
from dap_proxy.native.records import StopEvent
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.protocol.wire import Json, log
from dap_proxy.target.calls import UntilSignal
from dap_proxy.target.run_loop import CancelToken
from dap_proxy.target.safety import Hazard, Unsafe, hazard
from dap_proxy.target.target import Target
from dap_proxy.target.threads import State

_TICK_SECONDS = 0.05
_MOST_INTERRUPTIONS = 40
# The agent's own work, such as importing debugpy on a busy machine, cannot be interrupted.
OWN_WORK_SECONDS = 30
# After this many ticks in a row an evaluation that waits is taken to need another thread. One that only
# sleeps, or keeps busy, may be polling for that thread's result.
_TICKS_BLOCKED, _TICKS_POLLING = 2, 40
# An evaluator that has the code of all instructions in it takes tens of kilobytes.
_SMALLEST_EVALUATOR = 4 << 10
_SLEEPS = (Syscall.NANOSLEEP, Syscall.CLOCK_NANOSLEEP)
_SELECTS = cpu.syscalls("SELECT", "PSELECT6")


@frozen
class Request:
    operation: str
    arguments: Json
    # How long it may run, and what ends it sooner.
    seconds: float = OWN_WORK_SECONDS
    token: CancelToken | None = None


class _Ended(UserError):
    """A request was ended from inside, and its thread is sound."""


class Requests:
    def __init__(self, target: Target, installation: Installation, parked: ParkedThreads) -> None:
        self._target = target
        self._installation = installation
        self._parked = parked

    # Holding the other Python threads at a Python stop

    def hold_others(self, tid: int) -> None:
        """Has them park at their next line. This thread is parked already."""
        self._parked.keeps_bystanders = True
        self._installation.write(words.HOLD, 1)
        self._parked.post(tid, "hold")

    def release_others(self, but: int = 0) -> None:
        if self._parked.keeps_bystanders:
            self._installation.write(words.HOLD, 0)
            self._parked.release_bystanders(but)

    # The two ways

    async def send(self, request: Request, tid: int) -> Any:
        """To a parked thread."""
        parked = self._parked
        number, was_holding = (
            parked.request(tid, request.operation, request.arguments),
            parked.keeps_bystanders,
        )

        def is_over() -> object:
            return parked.replies[number] or tid not in parked or self._is_held_up(tid)

        try:
            await self._supervise(request, tid, None, is_over)
        finally:
            reply = parked.replies.pop(number)
            with contextlib.suppress(UserError):
                if reply is None:
                    # What has been refused must not happen later.
                    self._installation.write(words.WITHDRAWN, number)
                if was_holding and not parked.keeps_bystanders:
                    self.hold_others(tid)
        if reply is None:
            raise Unsafe(self._rivalry if tid in parked else Hazard.NO_INTERPRETER)
        return self._result(reply)

    @property
    def _rivalry(self) -> Hazard:
        return Hazard.WORLD_STOPPING if self._target.lacks_gil else Hazard.GIL_TAKEN

    def _rivals(self, tid: int) -> set[int]:
        """Those that this thread may wait for: the GIL's holder, or whoever keeps the world from stopping."""
        target = self._target
        if target.interpreter and target.lacks_gil and not target.interpreter.world_stopper():
            return set()
        return target.attached().keys() - {0, tid}

    def _is_held_up(self, tid: int) -> bool:
        threads = self._target.threads
        return bool(threads.pending) and any(map(threads.is_kept, self._rivals(tid)))

    async def call(self, request: Request, tid: int) -> Any:
        """On a halted thread that `SafePoint.choose` has given. It loads the agent first, if need be."""
        target, installation, function = self._target, self._installation, self._target.calls.function
        assert target.interpreter
        text = json.dumps({"op": request.operation, "arguments": request.arguments})
        log.debug("debugpy <- (call on thread %d) %s", tid, text)
        reply, failure, scratch, state, collector, *pending, mask = local_variables(9)
        entry, is_new = value(installation.natives.word_address(words.ENTRY)).at(), not installation.has_agent
        body = [
            function("pthread_sigmask")(signal.SIG_BLOCK, ASYNCHRONOUS_SIGNALS, mask.address),
            state.set(function("PyGILState_Ensure")()),
            function("PyErr_Fetch")(*(each.address for each in pending)),
            collector.set(function("PyGC_Disable")().as_int()),
            *(each.set(0) for each in (reply, failure)),
            *(installation.loading(failure, scratch) if is_new else ()),
            when(entry, reply.set(function("PyObject_CallFunction")(entry, b"y", text.encode()))),
            # The agent keeps its last reply alive.
            function("Py_DecRef")(reply),
            when(collector, function("PyGC_Enable")()),
            function("PyErr_Restore")(*pending),
            function("PyGILState_Release")(state),
            function("pthread_sigmask")(signal.SIG_SETMASK, mask.address, 0),
        ]
        isolation, outcome = Isolation(target, target.interpreter, tid), list[str]()

        async def supervise(end: int) -> None:
            try:
                await self._supervise(request, tid, isolation, bool, end)
            except _Ended as ended:
                outcome.append(str(ended))

        try:
            results = await target.calls.run(tid, body, supervise)
        finally:
            if not target.native.is_over:
                with anyio.CancelScope(shield=True):
                    await target.threads.halt()
                isolation.end()
        if results[failure.number]:
            raise UserError(f"The debugger's agent cannot be loaded: {self._bytes(results[failure.number])}")
        if is_new:
            installation.divert_tracing()
        if outcome or not results[reply.number]:
            raise UserError(outcome[0] if outcome else "Python could not carry out the request.")
        text = self._bytes(results[reply.number])
        log.debug("debugpy -> %s", text)
        return self._result(json.loads(text))

    def _result(self, reply: Json) -> Any:
        for stream, text in reply.get("printed", {}).items():
            self._target.observer.printed(text, stream)
        if "error" in reply:
            raise UserError(reply["error"])
        return reply["result"]

    def _bytes(self, address: int) -> str:
        process, interpreter = self._target.process, self._target.interpreter
        address += interpreter.layout.shift if interpreter else 0
        return process.read(
            address + calling.BYTES_DATA, process.integer(address + calling.BYTES_SIZE)
        ).decode()

    # Supervision

    async def _supervise(
        self,
        request: Request,
        tid: int,
        isolation: Isolation | None,
        done: Callable[[], object],
        end: int = 0,
    ) -> None:
        """Returns when `done`, or when the thread is at `end`. Raises _Ended if it had to be made to."""
        target = self._target
        only: Collection[int] | None = [tid] if isolation else None
        deadline, verdict = anyio.current_time() + request.seconds, ""
        patience, ticks, blocked, interruptions = deadline + OWN_WORK_SECONDS, 0, 0, 0
        has_crashed = False
        while True:
            outcome = await target.loop.run(UntilSignal(target.loop, tid, only, done), _TICK_SECONDS)
            if outcome is True or await target.calls.has_reached(outcome, end):
                break
            if isinstance(outcome, StopEvent):
                name = signal.Signals(outcome.detail or signal.SIGTRAP).name
                verdict, has_crashed = f"The evaluation crashed with {name}.", True
                if not await self._leave_native_code(tid, only):
                    target.threads.release(tid)
                    raise UserError(f"{verdict} It could not be undone, and the program may be damaged.")
                continue
            if not verdict and request.token and request.token.is_cancelled:
                verdict = "cancelled"
            elif not verdict and anyio.current_time() > deadline:
                verdict = f"The evaluation was ended after {request.seconds:g} seconds."
            if isolation and target.lacks_gil:
                attached = target.attached().values()
                isolation.hide(it for it in attached if it.tid != tid and target.threads.is_kept(it.tid))
            ticks, blocked = ticks + 1, blocked + 1 if self._is_blocked(tid, isolation) else 0
            is_stuck = interruptions == _MOST_INTERRUPTIONS // 4
            if blocked == _TICKS_BLOCKED or is_stuck or (ticks == _TICKS_POLLING and not isolation):
                only = await self._let_others_run(tid, isolation, everyone=bool(interruptions))
            is_evaluating = bool(self._evaluation(tid)) if verdict else False
            if verdict and not isolation and not is_evaluating and self._rivals(tid):
                raise Unsafe(self._rivalry)
            if verdict and (is_evaluating or anyio.current_time() > patience):
                interruptions += 1
                if interruptions > _MOST_INTERRUPTIONS:
                    raise UserError("The evaluation could not be ended. The program may be damaged.")
                await self._interrupt(tid, only, gently=interruptions % 3 == 1)
        if interruptions or has_crashed:
            raise _Ended(verdict)

    def _is_blocked(self, tid: int, isolation: Isolation | None) -> bool:
        call, interpreter = self._target.live.syscall(tid), self._target.interpreter
        if call is None or isolation:
            return bool(call and call.number in (Syscall.FUTEX, Syscall.SCHED_YIELD))
        # Before 3.11, `time.sleep` is a `select` on no descriptors.
        is_sleep = call.number in _SLEEPS or (call.number in _SELECTS and not call.first_argument)
        return not is_sleep and not (interpreter and call.first_argument in interpreter.gil_range())

    async def _let_others_run(
        self, tid: int, isolation: Isolation | None, everyone: bool
    ) -> Sequence[int] | None:
        """The request waits for another thread: a pool's worker perhaps, or the owner of a lock."""
        target = self._target
        target.threads.release_all(State.SHOWN)
        if isolation is None:
            self.release_others(but=tid)
            return None
        await target.threads.halt()
        isolation.share(with_python=everyone)
        python_threads = target.thread_states().keys() - {tid}
        return None if everyone else [each for each in target.process.threads() if each not in python_threads]

    def _evaluation(self, tid: int) -> list[Frame]:
        """The thread's Python frames, if it is in the part of the agent that survives an interruption."""
        interpreter, state = self._target.interpreter, self._target.thread_states().get(tid)
        frames = interpreter.frames(state) if interpreter and state else []
        return frames if any(frame.name == "_interruptibly" for frame in frames) else []

    async def _interrupt(self, tid: int, only: Collection[int] | None, gently: bool) -> None:
        target, function = self._target, self._target.calls.function
        await target.threads.halt([tid])
        state = target.thread_states().get(tid)
        if (
            not (state and self._evaluation(tid))
            or target.threads.is_kept(tid)
            or await target.waits_for_gil(tid)
        ):
            return
        obstacle = await hazard(target, tid)
        if target.is_attached(tid) and (gently or obstacle):
            # A thread that is just taking or dropping the GIL has no current state.
            getter = target.libraries.exported("PyThreadState_GetUnchecked")
            current = (value(getter) if getter else function("_PyThreadState_UncheckedGet"))()
            cancelled = self._installation.read(words.CANCELLED)
            await target.calls.call(
                tid, when(current, function("PyThreadState_SetAsyncExc")(state.ident, cancelled))
            )
        elif not obstacle:
            await self._leave_native_code(tid, only)

    def _running_instruction(self, machine: Iterable[MachineFrame], frame: Frame) -> MachineFrame | None:
        """The machine frame that carries out a Python frame's current instruction.

        Mostly that is the evaluator's. In a build with tail calls the evaluator only calls the function of
        the first instruction, and each of those jumps to the next.
        """
        library, callee = self._target.interpreter_library, None
        code = library and library.function(self._target.calls.address("_PyEval_EvalFrameDefault"))
        for each in machine:
            if each.sp <= frame.anchor < (each.cfa or 0):
                return callee if code and len(code) < _SMALLEST_EVALUATOR else each
            callee = each
        return None

    async def _leave_native_code(self, tid: int, only: Collection[int] | None) -> bool:
        """Makes the innermost call from Python fail, so that Python itself unwinds the rest."""
        target, function = self._target, self._target.calls.function
        state, frames = target.thread_states().get(tid), self._evaluation(tid)
        machine = backtrace(target.process, target.libraries, await target.native.registers(tid))
        evaluator = self._running_instruction(machine, frames[0]) if frames else None
        if not (state and evaluator and evaluator.lookup_pc != evaluator.pc):
            return False
        kept = {name: it for name, it in evaluator.registers.items() if name != cpu.FLAGS}
        await target.native.set_registers(tid, {**kept, cpu.RESULT: 0})
        await target.calls.call(
            tid,
            *([] if target.is_attached(tid) else [function("PyEval_RestoreThread")(state.address)]),
            function("PyErr_SetNone")(self._installation.read(words.CANCELLED)),
            alone=only is not None,
        )
        target.threads.release(tid)
        return True
