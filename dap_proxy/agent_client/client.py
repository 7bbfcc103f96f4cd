"""The Python half of a session: keeps the agent's breakpoints and steps current, and routes requests."""

import contextlib
import enum
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import anyio

from dap_proxy.agent import words
from dap_proxy.agent_client import bundles, gathering
from dap_proxy.agent_client.installation import Installation
from dap_proxy.agent_client.natives import Natives
from dap_proxy.agent_client.parked import ParkedThreads
from dap_proxy.agent_client.requests import Request, Requests
from dap_proxy.agent_client.safe_point import RETRY_SECONDS, SafePoint
from dap_proxy.arch import assembler, cpu
from dap_proxy.breakpoints.table import (
    NAN_FILTER,
    PYTHON_FILTERS,
    Breakpoint,
    BreakpointKind,
    BreakpointTable,
    Status,
)
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.container import ContainerPaths
from dap_proxy.target.calls import Denied
from dap_proxy.target.events import StepKind, Stop, StopReason
from dap_proxy.target.run_loop import Until
from dap_proxy.target.safety import Hazard, Unsafe, hazard
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target
from dap_proxy.target.threads import State

_SETTLING_ATTEMPTS = 500
# How long the helper gets to start, and to ask for the GIL, before the program runs on.
_ASKING_SECONDS = 0.5
_NEW_INTERPRETER = (
    "Py_NewInterpreter",
    "_Py_NewInterpreter",
    "Py_NewInterpreterFromConfig",
    "_PyXI_NewInterpreter",
)
_IN_SUBINTERPRETER = (
    "The program has made a sub-interpreter. Python breakpoints and steps do not stop in the code that runs "
    "there, since the debugger's agent lives in the main interpreter. Native breakpoints and Pause do."
)


class AgentState(enum.Enum):
    # No interpreter runs yet, or no longer.
    NO_INTERPRETER = enum.auto()
    # One runs, and its agent has yet to be loaded or to be told of this session.
    WANTED = enum.auto()
    JOINED = enum.auto()
    # It could not be loaded, or the session has no more use for it.
    OFF = enum.auto()


def _described(breakpoint: Breakpoint, paths: ContainerPaths) -> Json:
    spec = breakpoint.spec
    is_function = spec.kind is BreakpointKind.FUNCTION
    place = {"function": spec.name} if is_function else {"path": paths.theirs(spec.name), "line": spec.number}
    texts = {"condition": spec.condition, "hitCondition": spec.hit_condition, "logMessage": spec.log_message}
    return {"id": breakpoint.id, **place, **texts}


class AgentClient:
    def __init__(self, target: Target, table: BreakpointTable, options: Json) -> None:
        """`options` are what `agent.agent.Agent._join` takes."""
        self._target = target
        self._table = table
        self._options = options
        self.state = AgentState.NO_INTERPRETER
        self.parked = ParkedThreads(target.changed, target.process.outer_id)
        self.parked.on_placed = self._show_placements
        # Makes the session's socket reachable for a thread. Raises UserError.
        self.listen_beside: Callable[[int], None] = lambda tid: None
        self.safe_point = SafePoint(target)
        self._installation: Installation | None = None
        # What the agent has been told, and the table's version that this was last worked out for.
        self._applied: Json | None = None
        self._last_wanted: tuple[object, Json] | None = None
        # The arguments of a step that no thread could arm yet. One without an ident is for the first thread.
        self._unarmed: Json | None = None
        # The number of the run in progress, which is a step or a Continue.
        self.serial = 0
        self._has_debugpy = self._has_open_values = False
        self._entrance: Hook | None = None
        self._subinterpreter_hooks: list[Hook] | None = None
        target.watchers.append(self._libraries_changed)

    @property
    def _requests(self) -> Requests:
        assert self._installation
        return Requests(self._target, self._installation, self.parked)

    # The life of an interpreter

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        target = self._target
        if target.interpreter_library in new and target.is_live:
            self.safe_point.forget_interpreter()
            if target.interpreter and target.interpreter.initialized():
                self.state = AgentState.WANTED
            else:
                await self._await_interpreter()

    async def _await_interpreter(self) -> None:
        self.state = AgentState.NO_INTERPRETER
        self._entrance = Hook(self._target.calls.address("PyEval_EvalCode"), self._on_first_code)
        await self._target.sites.add(self._entrance)

    async def _on_first_code(self, tid: int) -> None:
        target = self._target
        if self._entrance and target.interpreter and target.interpreter.initialized():
            await target.sites.remove(self._entrance)
            self._entrance, self.state = None, AgentState.WANTED
            await self.flush(Stop(StopReason.ENTRY, tid, between_calls=True))

    async def _on_finalized(self, tid: int) -> None:
        """A host may start its interpreter again."""
        self._applied, self._has_debugpy, self._has_open_values = None, False, False
        self.safe_point.helper = 0
        if self.state is not AgentState.NO_INTERPRETER:
            await self._await_interpreter()

    async def _on_unreachable(self, tid: int) -> None:
        registers = await self._target.native.registers(tid)
        number, is_last_try = (registers[name] for name in cpu.ARGUMENTS[:2])
        try:
            self.listen_beside(tid)
            cause = f"The program cannot reach the debugger's socket: {os.strerror(number)}."
        except UserError as error:
            cause = str(error)
        if is_last_try:
            self._fail(cause)

    def _fail(self, cause: str) -> None:
        self.state, message = AgentState.OFF, f"{cause} Python breakpoints and steps do not stop."
        self._target.observer.say(message + "\n")
        for breakpoint in self._table:
            if not breakpoint.spec.is_native:
                self._table.update(breakpoint, Status(False, message))

    @contextlib.contextmanager
    def _off_if_denied(self) -> Iterator[None]:
        """Native debugging goes on in a program that may not have the agent's code."""
        try:
            yield
        except Denied as error:
            self._fail(str(error))

    async def _on_subinterpreter(self, tid: int) -> None:
        self._target.observer.say(_IN_SUBINTERPRETER + "\n")
        for hook in self._subinterpreter_hooks or ():
            await self._target.sites.remove(hook)

    async def settle(self, tid: int) -> None:
        """Lets a thread that has greeted the session run on into its wait, where it can be borrowed."""
        target = self._target
        for _ in range(_SETTLING_ATTEMPTS):
            if (
                target.gil_holder() is None
                and not target.is_attached(tid)
                and await hazard(target, tid) is None
            ):
                return
            await target.loop.run(Until(bool), RETRY_SECONDS)
            await target.threads.halt()

    @property
    def words_address(self) -> int:
        """That of the agent's shared words, or 0 while this session does not know it."""
        return self._installation.natives.word_address(0) if self._installation else 0

    def main_thread(self) -> int:
        """The id of the thread that runs Python's signal handlers. In a host, it may not be the first."""
        target = self._target
        ident = target.interpreter.main_ident() if target.interpreter else 0
        return next(
            (it.tid for it in target.thread_states().values() if it.ident == ident), target.process.pid
        )

    def stand_down(self) -> None:
        """The agent switches itself off at its next event, which needs no thread of ours."""
        self.state = AgentState.OFF
        if self._installation:
            with contextlib.suppress(UserError):
                self._installation.write(words.HOLD, 0)
                self._installation.write(words.ACTIVE, 0)
        self.parked.close()
        self.safe_point.dismiss()

    def original_code(self, address: int) -> bytes:
        """What a breakpoint in the agent's native functions has replaced. Empty elsewhere."""
        return (
            assembler.function(0)[: len(cpu.TRAP_INSTRUCTION)] if address in self._target.code.agents else b""
        )

    # Requests

    @property
    def _has_agent_or_wants_one(self) -> bool:
        return self.state in (AgentState.WANTED, AgentState.JOINED)

    async def _ask(self, request: Request, tid: int, stop: Stop | None) -> Any:
        """`tid` is the thread that had best carry it out, or 0. Raises Unsafe if Python cannot run now."""
        target = self._target
        if not target.is_live:
            raise Unsafe(Hazard.CORE_FILE)
        if not self._has_agent_or_wants_one:
            raise Unsafe(Hazard.NO_INTERPRETER)
        if stop and stop.report and stop.tid in self.parked:
            holder = target.gil_holder()
            if not target.threads.is_kept(holder) and not gathering.has_awake_threads(target, self.parked):
                return await self._requests.send(request, tid if tid in self.parked else stop.tid)
            if holder and holder in self.parked and target.threads.state(holder) is State.PENDING:
                # The agent's own work has come to a breakpoint in the runtime, which a request passes.
                return await self._requests.send(request, holder)
            tid = holder or tid
        await target.threads.halt()
        with self._off_if_denied():
            thread = await self.safe_point.choose(tid, stop)
            self._installation = await self.safe_point.installation(thread)
        if not self._has_agent_or_wants_one:
            raise Unsafe(Hazard.NO_INTERPRETER)
        async with target.traps.suspended():
            if self.state is AgentState.WANTED:
                await self._join(thread)
            return None if request.operation == "join" else await self._requests.call(request, thread)

    async def _join(self, tid: int) -> None:
        assert self._installation
        target, natives, wanted = self._target, self._installation.natives, self._wanted
        await target.native.note_generated_code(natives.code_span)
        target.code.agents = natives.code_span
        try:
            # Its children greet the session before it ever stops.
            self.listen_beside(tid)
            placed = await self._requests.call(
                Request("configure", {**wanted, "options": self._options}), tid
            )
        except Ended:
            raise
        except UserError as error:
            self._fail(str(error))
            raise Unsafe(Hazard.NO_INTERPRETER) from error
        await self._joined(self._installation)
        await self._take_placements(wanted, placed)

    async def inherit(self, words_address: int, is_current: bool) -> None:
        """For a forked child. Its agent has the parent's breakpoints, which if current are the table's."""
        target = self._target
        assert target.interpreter
        natives = Natives(words_address, target.interpreter.layout, target.calls.address)
        self._installation = self.safe_point.installed = Installation(target, natives)
        target.code.agents = natives.code_span
        self._applied = self._wanted if is_current else None
        await self._joined(self._installation)

    async def _joined(self, installation: Installation) -> None:
        target, natives = self._target, installation.natives
        self.state = AgentState.JOINED
        installation.write(words.STEP, self.serial)
        for part, on_hit in (("finalized", self._on_finalized), ("unreachable", self._on_unreachable)):
            if not target.sites.at(natives.address(part)):
                await target.sites.add(
                    Hook(natives.address(part), on_hit, is_routine=True, is_inherited=part != "finalized")
                )

    async def look(self, operation: str, arguments: Json, tid: int, stop: Stop | None, seconds: float) -> Any:
        """A request about values. It ends early if the token of the lock's holder is cancelled."""
        interpreter = self._target.interpreter
        if interpreter and interpreter.is_in_subinterpreter(tid):
            raise Unsafe(Hazard.SUBINTERPRETER)
        if not self._has_debugpy:
            if self.state is not AgentState.JOINED:
                await self._ask(Request("join", {}), tid, stop)
            assert self._installation
            self._installation.hand_over(bundles.debugpy)
            # Importing it must not count against the time limit of an evaluation.
            await self._ask(Request("load", {}), tid, stop)
            self._has_debugpy = True
        self._has_open_values = True
        return await self._ask(
            Request(operation, arguments, seconds, self._target.loop.lock.token), tid, stop
        )

    async def held_references(self, address: int, tid: int, stop: Stop | None) -> int:
        with contextlib.suppress(Unsafe):
            if self._has_open_values:
                return int(await self._ask(Request("references", {"address": address}), tid, stop))
        return 0

    async def forget_values(self, stop: Stop) -> None:
        """Lets go of the objects that the editor has looked at, before the program can count references."""
        if self._has_open_values and stop.tid in self.parked:
            self.parked.post(stop.tid, "forget")
        elif self._has_open_values:
            with contextlib.suppress(Unsafe):
                await self._ask(Request("forget", {}), 0, stop)
        self._has_open_values = False

    async def raise_in_main_thread(self, stop: Stop | None) -> None:
        """Raises KeyboardInterrupt there without a signal. That does not end a blocking call."""
        if stop is None or self._target.lacks_gil:
            # On the main thread itself, the exception would end this very request.
            await self.safe_point.reach(1, alone=stop is not None)
        await self._ask(Request("interrupt", {}), 0, stop)

    async def flush_files(self, stop: Stop | None, seconds: float) -> None:
        if self.state is AgentState.OFF:
            self.state = AgentState.WANTED
        with contextlib.suppress(Unsafe):
            await self._ask(Request("flush", {}, seconds), 0, stop)

    # Python stops

    def hold_others(self, tid: int) -> None:
        self._requests.hold_others(tid)

    def release_others(self, but: int = 0) -> None:
        if self._installation:
            self._requests.release_others(but)

    # Breakpoints and steps

    @property
    def _wanted(self) -> Json:
        version = self._table.revision, self._table.filters
        if self._last_wanted is None or self._last_wanted[0] != version:
            breakpoints = [
                _described(each, self._target.code.container) for each in self._table if each.spec.is_python
            ]
            filters = sorted(self._table.filters.keys() & {*PYTHON_FILTERS, NAN_FILTER})
            self._last_wanted = version, {"breakpoints": breakpoints, "filters": filters}
        return self._last_wanted[1]

    @property
    def is_behind(self) -> bool:
        """Whether the agent lacks something that it needs the GIL for."""
        is_outdated = self.state is AgentState.JOINED and (self._applied != self._wanted or self._unarmed)
        interpreter = self._target.interpreter if is_outdated or self.state is AgentState.WANTED else None
        return bool(interpreter and interpreter.initialized())

    async def flush(self, stop: Stop | None) -> None:
        """Brings the agent up to date, if Python can run."""
        with contextlib.suppress(Unsafe):
            if self.state is AgentState.WANTED:
                await self._ask(Request("join", {}), 0, stop)
            if self.state is AgentState.JOINED and self._applied != (wanted := self._wanted):
                await self._configure(wanted, stop)
            if self.state is AgentState.JOINED and self._unarmed:
                assert self._target.interpreter
                step = {
                    **self._unarmed,
                    "ident": self._unarmed["ident"] or self._target.interpreter.main_ident(),
                }
                try:
                    await self._ask(Request("arm", step), 0, stop)
                except Unsafe:
                    raise
                except UserError:
                    self._unarmed = None
                    raise
                self._unarmed = None

    async def _configure(self, wanted: Json, stop: Stop | None) -> None:
        # A request that is given up on may have been carried out all the same.
        self._applied = None
        try:
            await self._take_placements(wanted, await self._ask(Request("configure", wanted), 0, stop))
        except (Unsafe, Ended):
            raise
        except UserError as error:
            self._fail(str(error))

    def _show_placements(self, placed: list[Json]) -> None:
        known = {breakpoint.id: breakpoint for breakpoint in self._table}
        for each in placed:
            if breakpoint := known.get(each["id"]):
                status = Status(bool(each["line"]), each["message"], breakpoint.spec.name, each["line"])
                self._table.update(breakpoint, status)

    async def _take_placements(self, wanted: Json, placed: list[Json]) -> None:
        self._applied = wanted
        self._show_placements(placed)
        if wanted["breakpoints"] and self._subinterpreter_hooks is None:
            addresses = set(filter(None, map(self._target.libraries.exported, _NEW_INTERPRETER)))
            self._subinterpreter_hooks = [
                Hook(it, self._on_subinterpreter, is_routine=True) for it in addresses
            ]
            for hook in self._subinterpreter_hooks:
                await self._target.sites.add(hook)

    def begin_run(self, serial: int) -> None:
        """Voids the Python step of any earlier run."""
        self.serial, self._unarmed = serial, None
        if self._installation:
            self._installation.write(words.STEP, serial)

    def arm_later(self, key: tuple[int, int, int], kind: StepKind, until: int = 0) -> None:
        """Has a thread that is not parked take a Python step. A key without code is any frame."""
        frame = key[1:] if key[1] else None
        step = {"step": kind.value, "serial": self.serial, "until": until}
        self._unarmed = {"ident": key[0], "frame": frame, **step}

    async def arm(self, key: tuple[int, int, int], kind: StepKind, stop: Stop, until: int = 0) -> None:
        self.arm_later(key, kind, until)
        await self.flush(stop)

    # While the program runs

    async def serve(self) -> None:
        """Updates an agent that is behind, through the helper thread. Called again and again."""
        if self.safe_point.is_reached:
            await self.flush(None)
            self.safe_point.dismiss()
            self._target.changed.notify()
        elif self.is_behind:
            with self._off_if_denied():
                await self.safe_point.summon(alone=False)

    @property
    def next_service(self) -> float:
        """The time by which to call `serve` again, though nothing has happened."""
        is_waiting = not self.safe_point.helper and self.is_behind
        return anyio.current_time() + RETRY_SECONDS if is_waiting else math.inf

    async def before_running(self) -> None:
        """What could not be done at the stop is done where the GIL is next given up."""
        if self.is_behind:
            with self._off_if_denied():
                await self.safe_point.reach(_ASKING_SECONDS, alone=True)
