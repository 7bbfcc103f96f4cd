"""Requests to the agent, at either kind of stop, and ending one that does not end by itself.

While the program's threads can run, a request goes by the socket. While the native debugger holds them, it
is a call on a borrowed thread, which runs alone.
"""

import contextlib
import itertools
import json
import signal
from collections.abc import Callable, Collection
from typing import Any

import anyio

from dap_proxy.agent_client.connection import Connection
from dap_proxy.arch.assembler import Call, Slot, SlotAddress
from dap_proxy.cpython.interpreter import Frame, Interpreter, Patch
from dap_proxy.errors import UserError
from dap_proxy.native.spawning import STOP_SIGNALS
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.live import SYS_FUTEX
from dap_proxy.protocol.wire import Json, log
from dap_proxy.target.events import Stop
from dap_proxy.target.safety import Unsafe, hazard
from dap_proxy.target.target import Target

_TICK_SECONDS = 0.05
_MOST_INTERRUPTIONS = 40
# The agent imports debugpy for its first request, which does not count against that request's time.
_LOADING_SECONDS = 30
_SYS_SCHED_YIELD = 24
_ASYNCHRONOUS = (2**64 - 1 - sum(1 << number - 1 for number in STOP_SIGNALS)).to_bytes(8, "little") + bytes(
    120
)
_BYTES_SIZE, _BYTES_DATA = 16, 32


class _Isolation:
    """Hides the frozen threads from the GIL, and keeps signal handlers out, while one thread runs Python."""

    def __init__(self, target: Target, interpreter: Interpreter, tid: int) -> None:
        self._target = target
        self._gil = self._apply(interpreter.private_gil(target.thread_states().get(tid)))
        self._main_thread = self._apply(interpreter.main_thread(0))

    def _apply(self, patches: list[Patch]) -> list[Patch]:
        process = self._target.live
        undo = [Patch(patch.address, process.read(patch.address, len(patch.data))) for patch in patches]
        for patch in patches:
            process.write(patch.address, patch.data)
        return undo

    def share_gil(self) -> None:
        self._apply(self._gil)
        self._gil = []

    def end(self) -> None:
        self.share_gil()
        self._apply(self._main_thread)


class PythonCalls:
    def __init__(self, target: Target, agent: Connection, on_others_ran: Callable[[], None]) -> None:
        self._target = target
        self.agent = agent
        self._on_others_ran = on_others_ran
        self._cancelled = False
        # The threads on which the agent keeps references for the editor.
        self.used: set[int] = set()

    def cancel(self) -> None:
        self._cancelled = True
        self._target.changed.notify()

    # By the socket

    async def send(self, operation: str, arguments: Json, tid: int, seconds: float) -> Any:
        target, agent = self._target, self.agent
        key = agent.request(operation, arguments, tid)
        worker = tid if tid in agent.parked else agent.pid if agent.waits else agent.listener

        def blocked() -> bool:
            return (
                any(halt.tid != worker for halt in target.native.halts)
                and target.gil_holder() in target.native.parked
            )

        try:
            await self._supervise(
                worker, None, lambda: agent.replies[key] or agent.closed or blocked(), seconds
            )
        finally:
            if (reply := agent.replies.pop(key)) is None and not agent.closed:
                # What has been refused must not happen later.
                with contextlib.suppress(UserError, OSError):
                    target.live.write(agent.withdrawn, key.to_bytes(8, "little"))
        if reply is None:
            raise Unsafe("the debugger has left it" if agent.closed else "another thread holds the GIL")
        return _result(reply)

    # By a call

    async def caller(self, tid: int, stop: Stop | None) -> int:
        """The thread to run a request on, with the whole process halted. Raises Unsafe."""
        target, listener = self._target, self.agent.listener
        interpreter, holder = target.interpreter, target.gil_holder()
        if self.agent.closed or not interpreter or not interpreter.initialized():
            raise Unsafe("the interpreter is not running")
        if stop and stop.signal:
            raise Unsafe("the program has crashed")
        if interpreter.collecting():
            raise Unsafe("a garbage collection is under way")
        if holder and holder not in (stop and stop.tid, tid, listener):
            raise Unsafe("another thread holds the GIL")
        thread = holder or tid or (stop.tid if stop else listener)
        reason = await hazard(target, thread, bool(stop and stop.between_calls and stop.tid == thread))
        if reason and not holder and "allocator" not in reason:
            thread, reason = listener, await hazard(target, listener)
        if reason:
            raise Unsafe(reason)
        return thread

    async def call(self, operation: str, arguments: Json, tid: int, seconds: float) -> Any:
        target, function = self._target, self._target.calls.function
        assert target.interpreter
        request = json.dumps({"op": operation, "arguments": arguments})
        log.debug("debugpy <- (call on thread %d) %s", tid, request)
        state, reply, collector = map(Slot, range(3))
        pending, mask = (4, 5, 6), SlotAddress(8)
        calls = [
            Call(function("pthread_sigmask"), [signal.SIG_BLOCK, _ASYNCHRONOUS, mask]),
            Call(function("PyGILState_Ensure"), into=state),
            Call(function("PyErr_Fetch"), [*map(SlotAddress, pending)]),
            Call(function("PyGC_Disable"), into=collector),
            Call(function("PyObject_CallFunction"), [self.agent.entry, b"y", request.encode()], into=reply),
            # The agent keeps its last reply alive.
            Call(function("Py_DecRef"), [reply]),
            Call(function("PyGC_Enable"), when=collector),
            Call(function("PyErr_Restore"), [*map(Slot, pending)]),
            Call(function("PyGILState_Release"), [state]),
            Call(function("pthread_sigmask"), [signal.SIG_SETMASK, mask, 0]),
        ]
        isolation, outcome = _Isolation(target, target.interpreter, tid), list[str]()

        async def supervise(end: int) -> None:
            try:
                await self._supervise(tid, isolation, bool, seconds, end)
            except _Ended as ended:
                outcome.append(str(ended))

        try:
            address = (await target.calls.run(tid, calls, supervise))[reply.number]
        finally:
            if target.native.exit_code is None and not target.native.failure:
                await target.native.halt()
                isolation.end()
        if outcome or not address:
            raise UserError(outcome[0] if outcome else "Python could not carry out the request.")
        text = target.process.read(address + _BYTES_DATA, target.process.integer(address + _BYTES_SIZE))
        log.debug("debugpy -> %s", text.decode())
        return _result(json.loads(text))

    # Supervision

    async def _supervise(
        self, tid: int, isolation: _Isolation | None, done: Callable[[], object], seconds: float, end: int = 0
    ) -> None:
        """Returns when `done`, or when the thread is at `end`. Raises _Ended if it had to be made to."""
        target, native = self._target, self._target.native
        only: Collection[int] | None = [tid] if isolation else None
        deadline, verdict, interruptions, stalls = anyio.current_time() + seconds, "", 0, 0
        patience = deadline + _LOADING_SECONDS
        self._cancelled = False

        def needs_attention() -> object:
            return done() or (self._cancelled and not verdict)

        while True:
            halt = await target.attend(tid, only, needs_attention, _TICK_SECONDS)
            if halt and halt.detail == signal.SIGTRAP and (await native.registers(tid))["rip"] == end:
                break
            if halt:
                verdict = f"The evaluation crashed with {signal.Signals(halt.detail or signal.SIGTRAP).name}."
                if not await self._leave_native_code(tid, only):
                    raise UserError(f"{verdict} It could not be undone, and the program may be damaged.")
                continue
            if done():
                break
            if not verdict and anyio.current_time() < patience and self._is_loading(tid):
                deadline = anyio.current_time() + seconds
            if not verdict and (self._cancelled or anyio.current_time() > deadline):
                verdict = (
                    "cancelled" if self._cancelled else f"The evaluation was ended after {seconds:g} seconds."
                )
            asleep = target.live.syscall(tid)
            stalls = stalls + 1 if asleep and asleep.number in (SYS_FUTEX, _SYS_SCHED_YIELD) else 0
            if stalls == 2 or interruptions == _MOST_INTERRUPTIONS // 4:
                only = await self._widen(tid, isolation, everyone=bool(interruptions))
            is_kept_out = tid == self.agent.listener or target.gil_holder() not in (None, 0, tid)
            if verdict and not isolation and is_kept_out and not self._evaluation(tid):
                raise Unsafe("another thread holds the GIL")
            # The agent's own work, such as an import, cannot be interrupted and is waited for.
            if verdict and (not isolation or anyio.current_time() > patience or self._evaluation(tid)):
                interruptions += 1
                if interruptions > _MOST_INTERRUPTIONS:
                    raise UserError("The evaluation could not be ended. The program may be damaged.")
                await self._interrupt(tid, only, gently=interruptions % 3 == 1)
        if verdict:
            raise _Ended(verdict)

    async def _widen(self, tid: int, isolation: _Isolation | None, everyone: bool) -> Collection[int] | None:
        """The request waits for another thread: a pool's worker perhaps, or the owner of a lock."""
        self._on_others_ran()
        if isolation is None:
            return None
        await self._target.native.halt()
        isolation.share_gil()
        python_threads = self._target.thread_states().keys() - {tid, self.agent.listener}
        return (
            None
            if everyone
            else [each for each in self._target.process.threads() if each not in python_threads]
        )

    def _frames(self, tid: int) -> list[Frame]:
        interpreter, state = self._target.interpreter, self._target.thread_states().get(tid)
        return interpreter.frames(state) if interpreter and state else []

    def _is_loading(self, tid: int) -> bool:
        names = [frame.name for frame in self._frames(tid)]
        return ("engine", "values") in itertools.pairwise(names) and "_interruptibly" not in names

    def _evaluation(self, tid: int) -> list[Frame]:
        """The thread's Python frames, if it is in the part of the agent that survives an interruption."""
        frames = self._frames(tid)
        return frames if any(frame.name == "_interruptibly" for frame in frames) else []

    async def _interrupt(self, tid: int, only: Collection[int] | None, gently: bool) -> None:
        target, function = self._target, self._target.calls.function
        await target.native.halt([tid])
        state = target.thread_states().get(tid)
        if (
            not state
            or not self._evaluation(tid)
            or tid in target.native.parked
            or await target.waits_for_gil(tid)
        ):
            return
        hazardous = await hazard(target, tid)
        if target.gil_holder() == tid and (gently or hazardous):
            # A thread that is just taking or dropping the GIL has no current state.
            getter = target.libraries.exported("PyThreadState_GetUnchecked")
            current = Call(getter or function("_PyThreadState_UncheckedGet"), into=Slot(0))
            arguments = [state.ident, self.agent.cancelled]
            await target.call(
                tid, [current, Call(function("PyThreadState_SetAsyncExc"), arguments, when=Slot(0))]
            )
        elif not hazardous:
            await self._leave_native_code(tid, only)
        elif only is None or self.agent.listener in only:
            self.agent.post("cancel")

    async def _leave_native_code(self, tid: int, only: Collection[int] | None) -> bool:
        """Makes the innermost call from Python fail, so that Python itself unwinds the rest."""
        target, function = self._target, self._target.calls.function
        state = target.thread_states().get(tid)
        frames = self._evaluation(tid)
        machine = backtrace(target.process, target.libraries, await target.native.registers(tid))
        evaluator = next(
            (each for each in machine if frames and each.sp <= frames[0].anchor < (each.cfa or 0)), None
        )
        if not (state and evaluator and evaluator.lookup_pc != evaluator.pc):
            return False
        await target.native.set_registers(tid, {**evaluator.registers, "rax": 0})
        calls = [Call(function("PyErr_SetNone"), [self.agent.cancelled])]
        if target.gil_holder() != tid:
            calls.insert(0, Call(function("PyEval_RestoreThread"), [state.address]))
        await target.call(tid, calls, alone=only is not None)
        target.native.release(tid)
        return True


class _Ended(UserError):
    """A request was ended from inside, and its thread is sound."""


def _result(reply: Json) -> Any:
    if "error" in reply:
        raise UserError(reply["error"])
    return reply["result"]
