"""The Python half of a session: keeps the agent's breakpoints current, and routes requests to it."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from dap_proxy.agent_client import injection
from dap_proxy.agent_client.connection import Connection
from dap_proxy.agent_client.requests import PythonCalls
from dap_proxy.breakpoints.table import Breakpoint, BreakpointKind, BreakpointTable, Status
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json
from dap_proxy.target.events import Stop
from dap_proxy.target.safety import Unsafe
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# For work of the debugger's own, such as importing debugpy on a busy machine.
OWN_WORK_SECONDS = 30
_SEIZE_SECONDS = 0.05
# The offset of `interp` in a PyThreadState of 3.10 and 3.11, and a bound on its size.
_INTERPRETER, _STATE_SIZE = 16, 512


def _spec(breakpoint: Breakpoint) -> Json:
    spec = breakpoint.spec
    place = (
        {"function": spec.name}
        if spec.kind is BreakpointKind.FUNCTION
        else {"path": spec.name, "line": spec.number}
    )
    texts = {"condition": spec.condition, "hitCondition": spec.hit_condition, "logMessage": spec.log_message}
    return {"id": breakpoint.id, **place, **texts}


def wanted_by(table: BreakpointTable) -> Json:
    breakpoints = [_spec(each) for each in table if each.spec.is_python]
    return {"breakpoints": breakpoints, "filters": sorted(table.filters.keys() - {"cpp_throw"})}


class AgentClient:
    def __init__(
        self, target: Target, table: BreakpointTable, address: str, on_others_ran: Callable[[], None]
    ) -> None:
        """`address` is the door's."""
        self._target = target
        self._table = table
        self._address = address
        self._on_others_ran = on_others_ran
        self._calls: PythonCalls | None = None
        self._applied: Json | None = None
        self._upsets = 0
        self._last_wanted: tuple[object, Json] | None = None
        # Arguments of an `arm` that no thread could carry out yet.
        self._unarmed: Json | None = None
        self._has_engine = False
        self._new_threads: Hook | None = None
        self._entrance: Hook | None = None
        # The serial number of a stop on entry that is yet to be armed.
        self.entry_serial = 0
        target.watchers.append(self._libraries_changed)

    @property
    def agent(self) -> Connection | None:
        agent = self._calls and self._calls.agent
        return agent if agent and agent.listener and not agent.closed else None

    def adopt(self, agent: Connection) -> None:
        self._has_engine = False
        self._calls, self._applied = PythonCalls(self._target, agent, self._on_others_ran), None

    # Getting an agent in

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        if self._target.interpreter_library in new and isinstance(self._target.process, LiveProcess):
            await self.await_interpreter()

    async def await_interpreter(self) -> None:
        """Has the agent injected when an interpreter without one first runs code."""
        target = self._target
        if (
            target.interpreter_library
            and not self._entrance
            and (self._calls is None or self._calls.agent.closed)
        ):
            self._entrance = Hook(target.calls.function("PyEval_EvalCode"), self._on_first_code)
            await target.sites.add(self._entrance)

    async def _on_first_code(self, tid: int) -> None:
        target = self._target
        if self._entrance and target.interpreter and target.interpreter.initialized():
            await target.sites.remove(self._entrance)
            self._entrance = None
            if self._calls is None or self._calls.agent.closed:
                await injection.on_this_thread(target, tid, self._address)
                await target.attend(tid, [], lambda: self.agent, 1)
                await target.native.halt()
                if self.entry_serial:
                    ident = target.thread_states()[tid].ident
                    self._unarmed = {
                        "ident": ident,
                        "frame": None,
                        "step": "entry",
                        "serial": self.entry_serial,
                    }
                    self.entry_serial = 0
                await self.flush(Stop("entry", tid, between_calls=True), frozen=True)

    async def inject_now(self) -> None:
        """For an interpreter that is already running."""
        if self._entrance:
            await self._target.sites.remove(self._entrance)
            self._entrance = None
        await injection.on_new_thread(self._target, self._address)

    # Requests

    async def ask(
        self, operation: str, arguments: Json, tid: int, stop: Stop | None, frozen: bool, seconds: float
    ) -> Any:
        """`tid` is the thread that had best carry it out, or 0. Raises Unsafe if Python cannot run now."""
        target, calls = self._target, self._calls
        if not self.agent or not calls:
            if not isinstance(target.process, LiveProcess):
                raise Unsafe("this is a core file")
            raise Unsafe("the debugger's agent is not loaded, which needs Python to run")
        holder = target.gil_holder()
        if not frozen and holder not in target.native.parked:
            calls.used.add(0)
            return await calls.send(operation, arguments, tid, seconds)
        await target.native.halt()
        thread = await calls.caller(tid if frozen else holder or 0, stop)
        calls.used.add(thread)
        async with target.without_trap():
            return await calls.call(operation, arguments, thread, seconds)

    async def load_engine(self, tid: int, stop: Stop | None, frozen: bool) -> None:
        """Importing debugpy must not count against the time limit of an evaluation."""
        if not self._has_engine:
            await self.ask("load", {}, tid, stop, frozen, OWN_WORK_SECONDS)
            self._has_engine = True

    def cancel(self) -> None:
        if self._calls:
            self._calls.cancel()

    async def forget(self, stop: Stop) -> None:
        """Lets go of the objects that the editor has looked at, before the program can count references."""
        if self._calls and (agent := self.agent):
            for tid in self._calls.used:
                with contextlib.suppress(Unsafe):
                    if tid:
                        await self._target.native.halt()
                    if tid and await self._calls.caller(tid, stop) == tid:
                        await self._calls.call("forget", {}, tid, OWN_WORK_SECONDS)
                        continue
                agent.post("forget")
            self._calls.used.clear()

    # Breakpoints and steps

    @property
    def _wanted(self) -> Json:
        version = self._table.revision, self._table.filters
        if self._last_wanted is None or self._last_wanted[0] != version:
            self._last_wanted = version, wanted_by(self._table)
        return self._last_wanted[1]

    @property
    def is_behind(self) -> bool:
        return self._lacks_breakpoints or bool(self.agent and self._unarmed)

    @property
    def _lacks_breakpoints(self) -> bool:
        agent = self.agent
        return bool(agent and (self._applied, self._upsets) != (self._wanted, agent.upsets))

    async def flush(self, stop: Stop | None, frozen: bool) -> None:
        """Brings the agent up to date, if Python can run."""
        used = set(self._calls.used) if self._calls else set()
        with contextlib.suppress(Unsafe):
            if self.agent and self._lacks_breakpoints:
                wanted, self._upsets = self._wanted, self.agent.upsets
                self._applied = None
                result = await self.ask("breakpoints", wanted, 0, stop, frozen, OWN_WORK_SECONDS)
                self._applied = wanted
                await self._take_placements(result)
            if self.agent and self._unarmed:
                await self.ask("arm", self._unarmed, 0, stop, frozen, OWN_WORK_SECONDS)
                self._unarmed = None
        if self._calls:
            self._calls.used = used

    async def arm(self, key: tuple[int, int, int], step: str, serial: int, stop: Stop) -> None:
        """Has a thread that the native debugger holds take a Python step. A key without code is any frame."""
        self._unarmed = {
            "ident": key[0],
            "frame": key[1:] if key[1] else None,
            "step": step,
            "serial": serial,
        }
        await self._target.native.halt()
        await self.flush(stop, frozen=True)

    def disarm(self) -> None:
        self._unarmed = None

    @property
    def needs_serving(self) -> bool:
        agent = self.agent
        return bool(agent and (agent.seized or agent.waits or (self.is_behind and not agent.seizing)))

    async def serve(self) -> None:
        """Starts an agent that waits, and updates one that is behind while the program runs."""
        agent = self.agent
        if agent and agent.waits:
            await self.flush(None, frozen=False)
            agent.waits = False
            agent.post("start", {"step": "entry", "serial": self.entry_serial} if self.entry_serial else {})
            self.entry_serial = 0
        elif agent and agent.seized:
            if self.is_behind:
                await self._target.native.halt()
                await self.flush(None, frozen=True)
                self._target.changed.notify()
            agent.post("resume")
        elif agent and self.is_behind:
            agent.seize()

    async def before_running(self) -> None:
        """What could not be done at the stop is done where the GIL is next given up."""
        if self.is_behind and (agent := self.agent):
            agent.seize()
            await self._target.attend(0, [agent.listener], lambda: agent.seized, _SEIZE_SECONDS)

    async def _take_placements(self, result: Json) -> None:
        known = {breakpoint.id: breakpoint for breakpoint in self._table}
        for number, line, problem in result["placed"]:
            if breakpoint := known.get(number):
                self._table.update(breakpoint, Status(bool(line), problem, breakpoint.spec.name, line))
        target, recipe = self._target, result["newThreads"]
        if self._new_threads and not recipe:
            await target.sites.remove(self._new_threads)
            self._new_threads = None
        elif recipe and not self._new_threads:
            on_hit = functools.partial(self._on_new_thread_state, recipe)
            self._new_threads = Hook(
                target.calls.function("pthread_setspecific"), on_hit, "$rsi != 0", is_routine=True
            )
            await target.sites.add(self._new_threads)

    async def _on_new_thread_state(self, recipe: Json, tid: int) -> None:
        """Before 3.12 nothing traces a thread that native code made. Each stores its new state so."""
        target, process = self._target, self._target.live
        state = (await target.native.registers(tid))["rsi"]
        # 3.10 has not listed the state yet. It names the interpreter, and its root CFrame is inside it.
        known = {
            process.read_some(each.address + _INTERPRETER, 8) for each in target.thread_states().values()
        }
        cframe = int.from_bytes(process.read_some(state + recipe["cframe"], 8), "little")
        if process.read_some(state + _INTERPRETER, 8) in known and 0 < cframe - state < _STATE_SIZE:
            for offset, word in recipe["words"]:
                process.write(state + offset, word.to_bytes(8, "little"))
            process.write(cframe, bytes([recipe["useTracing"]]))
