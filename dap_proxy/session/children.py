"""Follows the program's Python children, and has the editor start a session for each one that needs it."""

import contextlib
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio
import anyio.abc
from attrs import define, field

from dap_proxy.agent_client.client import AgentState
from dap_proxy.agent_client.listener import ask_session
from dap_proxy.breakpoints.table import NAN_FILTER, BreakpointTable
from dap_proxy.control.runner import Runner
from dap_proxy.errors import UserError
from dap_proxy.process import namespaces, procfs
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json
from dap_proxy.session import family, relatives
from dap_proxy.session.assembly import Assembly
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.keys import ATTACH, KEYS
from dap_proxy.target.forks import Birth
from dap_proxy.waiting import Signal, process_gone

if TYPE_CHECKING:
    from dap_proxy.native.tracer import Tracer
    from dap_proxy.session.dormant import Dormant

# How long a child waits for the session that the editor has agreed to start.
_CLAIM_SECONDS = 20
# A child that has lived this long is shown: as a session if there are few children, and else as a thread.
_SHOWN_SECONDS = 3
_MOST_IDLE_SESSIONS = int(os.environ.get("DAP_PROXY_IDLE_SESSIONS", 8))
# After the program's end, how long its children get to end too, or to start their interpreter.
_PARTING_SECONDS, _STARTING_SECONDS = 0.5, 1
_NOT_INHERITED = ("processId", "connect", "listen", "host", "port", "coreDumpPath")
# A greeting takes several turns of the event loop to be heard, however long each of them lasts.
_POLL_TURNS, _TURN_SECONDS = 10, 0.001


@define
class _Offer:
    """A session that the editor has been asked for."""

    # The child's thread that waits in the agent for it, or 0, and whether the user has paused the child.
    greeter: int = 0
    pauses: bool = False
    # The session's listener, once it has come. It is done when it has the child, or nobody will come.
    address: str = ""
    done: anyio.Event = field(factory=anyio.Event)


class Children:
    def __init__(self, editor: Editor, config: Config, addresses: str, table: BreakpointTable) -> None:
        self._editor = editor
        self._config = config
        self._addresses = addresses
        self._table = table
        self._tasks: anyio.abc.TaskGroup
        self._assembly: Assembly
        self._dormant: dict[int, Dormant] = {}
        self._offers: dict[int, _Offer] = {}
        # The listeners of the children's sessions.
        self._with_session: dict[int, str] = {}
        self._changed = Signal()
        self._is_closed = self._has_seen_spawn = False
        # The dormant children that the editor lists as threads, with their names.
        self.listed: dict[int, str] = {}

    def begin(self, tasks: anyio.abc.TaskGroup, assembly: Assembly) -> None:
        self._tasks, self._assembly = tasks, assembly
        tasks.start_soon(self._show_long_lived)

    @property
    def _are_followed(self) -> bool:
        can_start = self._editor.traits.get("supportsStartDebuggingRequest")
        return bool(can_start and self._config["subProcess"] and not self._is_closed)

    @property
    def _may_be_dormant(self) -> bool:
        """The NaN filter has to know which of a child's libraries are the user's, which takes a debugger."""
        return self._are_followed and NAN_FILTER not in self._table.filters

    # Dormant children

    def watch(self, parent: Runner) -> None:
        """Has the children that a process forks follow on from their first instruction."""

        def adopt(birth: Birth) -> None:
            child = self._new_child(birth.pid)
            child.inherit(parent)
            self._keep(child, lambda: child.follow_fork(birth))

        def adopter() -> Callable[[Birth], None] | None:
            self._has_seen_spawn, process = True, parent.target.process
            runs_python = parent.agent.state is AgentState.JOINED
            return adopt if runs_python and self._may_be_dormant and process.own_pid == process.pid else None

        parent.target.traps.adopter = adopter

    def _new_child(self, pid: int) -> "Dormant":
        from dap_proxy.session.dormant import Dormant

        return Dormant(pid, self._table, self._assembly, self.watch)

    def _keep(self, child: "Dormant", follow: Callable[[], Awaitable[None]]) -> None:
        async def keep() -> None:
            try:
                await follow()
                if self._dormant.get(child.pid) is child and (
                    child.wants_session or child.pid in self._offers
                ):
                    await self._give_session(child.pid, child.role)
                await child.release()
            finally:
                if self._dormant.get(child.pid) is child:
                    del self._dormant[child.pid]
                    self._unlist(child.pid)
                self._changed.notify()

        self._dormant[child.pid] = child
        self._tasks.start_soon(keep)
        self._changed.notify()

    def tracer_of(self, pid: int) -> "Tracer | None":
        return self._dormant[pid].tracer if pid in self._dormant else None

    def note_change(self) -> None:
        """The breakpoints or the exception filters may have changed."""
        for child in self._dormant.values():
            child.note_change()

    async def caught_up(self) -> None:
        for child in list(self._dormant.values()):
            await child.caught_up()

    async def _show_long_lived(self) -> None:
        # The command line has nobody to show them to.
        while self._editor.traits.get("clientID") != "dap-proxy":
            await self._changed.until(lambda: self._dormant.keys() - self.listed.keys() - self._offers.keys())
            await anyio.sleep(_SHOWN_SECONDS / 10)
            self._with_session = {pid: it for pid, it in self._with_session.items() if procfs.is_alive(pid)}
            are_few = len({*self._dormant, *self._offers, *self._with_session}) <= _MOST_IDLE_SESSIONS
            for pid, child in self._dormant.items():
                if pid in self.listed or pid in self._offers or child.age < _SHOWN_SECONDS:
                    continue
                if are_few and not child.is_suspended:
                    self._offer_soon(child)
                else:
                    self.listed[pid] = f"{relatives.title(pid, child.role)} [child process {pid}]"
                    self._editor.event("thread", {"reason": "started", "threadId": pid})

    def _unlist(self, pid: int) -> None:
        if self.listed.pop(pid, None):
            self._editor.event("thread", {"reason": "exited", "threadId": pid})

    def pause(self, pid: int) -> None:
        """The child gets a session, which begins with a pause. 0 stands for all."""
        for child in self._dormant.values():
            if pid in (0, child.pid):
                self._offer_soon(child, pauses=True)

    def _offer_soon(self, child: "Dormant", pauses: bool = False) -> None:
        async def offer() -> None:
            if self._dormant.get(child.pid) is child:
                await self._give_session(child.pid, child.role, pauses=pauses)

        self._tasks.start_soon(offer)

    # What children say

    async def greeted(self, channel: Channel, pid: int, tid: int, role: str, is_launcher: bool) -> None:
        """A new interpreter waits. It runs undebugged once its connection closes with no answer."""
        if pid in self._dormant:
            await self._dormant[pid].release()
        if not self._configuration(pid, role):
            return
        if is_launcher or not self._may_be_dormant or namespaces.foreign(pid, "pid"):
            return await self._redirect(channel, pid, role)
        child, is_ready = self._new_child(pid), anyio.Event()

        async def follow() -> None:
            try:
                await child.follow_greeter(tid, role, is_ready.set)
            finally:
                is_ready.set()

        self._keep(child, follow)
        await is_ready.wait()
        if not child.wants_session or await self._give_session(pid, role, tid):
            channel.send({"go": True})

    async def stops(self, channel: Channel, pid: int, tid: int, role: str) -> None:
        """A dormant agent would stop. It is told to go on once it has a session."""
        if child := self._dormant.get(pid):
            if await self._give_session(pid, child.role, tid):
                channel.send({"go": True})
        elif procfs.status(pid, "TracerPid") != ["0"]:
            # Its session has yet to get the GIL.
            channel.send({"go": True})
        else:
            await self._redirect(channel, pid, role)

    async def _redirect(self, channel: Channel, pid: int, role: str) -> None:
        """For a child that nobody traces. It waits at its own session's listener."""
        if address := await self._give_session(pid, role):
            channel.send({"redirect": address})

    # Sessions

    def _configuration(self, pid: int, role: str) -> Json | None:
        """What starts a child's session, unless it is to have none."""
        config = self._config
        is_wanted = self._are_followed and role not in ("", "resource tracker")
        if not (is_wanted and procfs.is_alive(pid) and relatives.is_chosen(pid, config["ranks"])):
            return None
        inherited = {
            name: value
            for name, value in config.given.items()
            if name in KEYS and ATTACH in KEYS[name].requests and name not in _NOT_INHERITED
        }
        return {
            **inherited,
            "type": config.given.get("type", "python-cpp"),
            "request": ATTACH,
            "name": f"{relatives.title(pid, role)} [{pid}]",
            "processId": pid,
            "workspaceFolder": config.source_roots[-1],
        }

    async def _ask_editor(self, configuration: Json) -> bool:
        with contextlib.suppress(UserError):
            await self._editor.ask("startDebugging", {"request": ATTACH, "configuration": configuration})
            return True
        return False

    async def offer_existing(self, pid: int, role: str) -> None:
        """A child that was there before the attach gets an ordinary attach of its own."""
        if configuration := self._configuration(pid, role):
            await self._ask_editor(configuration)

    async def _give_session(self, pid: int, role: str, greeter: int = 0, pauses: bool = False) -> str:
        """The address of the child's own session, or none. A dormant child is let go then."""
        is_first, offer = pid not in self._offers, self._offers.setdefault(pid, _Offer())
        offer.greeter, offer.pauses = offer.greeter or greeter, offer.pauses or pauses
        if not is_first:
            await offer.done.wait()
            return offer.address
        self._unlist(pid)
        try:
            if configuration := self._configuration(pid, role):
                await self._await_claim(pid, offer, {**configuration, PARENT: self._addresses})
            if offer.address:
                await offer.done.wait()
            if offer.address:
                self._with_session[pid] = offer.address
            elif child := self._dormant.get(pid):
                await child.release()
        finally:
            del self._offers[pid]
            self._dormant.pop(pid, None)
            offer.done.set()
            self._changed.notify()
        return offer.address

    async def _await_claim(self, pid: int, offer: _Offer, configuration: Json) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.cancel_scope.deadline = anyio.current_time() + _CLAIM_SECONDS

            async def ask() -> None:
                if not await self._ask_editor(configuration):
                    tasks.cancel_scope.cancel()

            async def watch() -> None:
                await process_gone(pid)
                tasks.cancel_scope.cancel()

            tasks.start_soon(ask)
            tasks.start_soon(watch)
            await self._changed.until(lambda: offer.address or self._is_closed)
            tasks.cancel_scope.cancel()

    async def claim(self, channel: Channel, pid: int, address: str, heir: int) -> None:
        """The child's own session, perhaps in another process, is starting.

        It speaks again when its debugger is ready, and once more when it has taken a dormant child.
        """
        if (offer := self._offers.get(pid)) is None or offer.address:
            return
        offer.address, is_taken = address, False
        self._changed.notify()
        try:
            if await _has_spoken(channel):
                child = self._dormant.get(pid)
                handover = await child.hand_over(heir) if child else {}
                channel.send({**handover, "greeter": offer.greeter, "pauses": offer.pauses})
                is_taken = not child or await _has_spoken(channel)
                if child and not is_taken:
                    await child.take_back(handover)
        finally:
            offer.address = address if is_taken else ""
            offer.done.set()

    # The end

    async def settle(self, descendants: Callable[[], set[int]]) -> None:
        """After the program's end. A daemon lives on, and has to get a session of its own first."""
        calm = 0
        while self._are_followed and self._has_seen_spawn and calm < 2:
            calm = 0 if any(map(_may_yet_greet, descendants())) else calm + 1
            for _ in range(_POLL_TURNS if calm < 2 else 0):
                await anyio.sleep(_TURN_SECONDS)
        with anyio.move_on_after(_PARTING_SECONDS):
            await self._changed.until(lambda: not self._dormant)
        while self._dormant or self._offers:
            for pid in self._dormant.keys() - self._offers.keys():
                self._offer_soon(self._dormant[pid])
            await self._changed.wait()

    async def close(self) -> None:
        """The dormant children run on undebugged."""
        self._is_closed = True
        self._changed.notify()
        async with anyio.create_task_group() as tasks:
            for child in self._dormant.values():
                tasks.start_soon(child.release)

    async def unwind(self, unreached: set[int]) -> None:
        """Passes Stop on to the children's sessions, and takes their processes out of `unreached`.

        A signal would not do, since such a child may stand at a breakpoint.
        """

        async def tell(pid: int, address: str) -> None:
            members = family.members([pid], address)
            if await ask_session(address, {"unwind": True}):
                unreached.difference_update(members)

        async with anyio.create_task_group() as tasks:
            for pid, address in self._with_session.items():
                if pid in unreached:
                    tasks.start_soon(tell, pid, address)


async def _has_spoken(channel: Channel) -> bool:
    with contextlib.suppress(BadMessage, BrokenStream):
        return bool(await channel.receive())
    return False


def _may_yet_greet(pid: int) -> bool:
    """An interpreter that is starting keeps a processor or a disk busy until it greets."""
    stat, is_young = procfs.stat(pid), procfs.activity(pid).nanoseconds < _STARTING_SECONDS * 1e9
    return bool(stat and stat.state in "RD" and is_young and procfs.status(pid, "TracerPid") == ["0"])
