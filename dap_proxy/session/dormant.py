"""A dormant child: one that has no session, since it has not stopped. The proxy traces it by itself.

A forked child begins with its parent's breakpoints at the same addresses, and its parent's agent. That costs
well under a millisecond. Only when more is needed, as for a library load or a changed breakpoint, does it get
a `Runner`. When that would stop, or would ask the debugger anything, the child wants a session.
"""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import anyio

from dap_proxy.agent import words
from dap_proxy.arch import cpu
from dap_proxy.breakpoints.table import NAN_FILTER, BreakpointTable
from dap_proxy.control.runner import Leaving, Phase, Runner
from dap_proxy.errors import UserError
from dap_proxy.native import handover
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import StopCause
from dap_proxy.native.tracer import Tracer
from dap_proxy.process import procfs
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json, log
from dap_proxy.session.assembly import Assembly
from dap_proxy.target.forks import Birth
from dap_proxy.target.sites import Hook
from dap_proxy.waiting import Signal

# Under Yama, a new child has to run before it can be traced.
_SEIZE_SECONDS, _RETRY_SECONDS = 1, 0.0005
_PATH_MAX = 4096
_PR_SET_DUMPABLE, _UNCHANGED_ID = 4, 2**32 - 1
# After these, a process is closed to all but the debugger that it already has, and to its session's socket.
# Each has the line of /proc/PID/status that it changes, and the number of its arguments.
_CHANGES_OF_USER = {
    f"set{which}{field.lower()}": (field, len(which) or 1)
    for which in ("", "e", "re", "res")
    for field in ("Uid", "Gid")
}


class Dormant:
    def __init__(
        self, pid: int, table: BreakpointTable, assembly: Assembly, on_runner: Callable[[Runner], None]
    ) -> None:
        """`table` is the session's."""
        self.pid, self._born = pid, anyio.current_time()
        self.wants_session = False
        self._sessions_table, self._table = table, BreakpointTable(lambda _: None)
        self._assembly, self._on_runner = assembly, on_runner
        self._changed = Signal()
        self.tracer = self._new_tracer()
        self._runner: Runner | None = None
        # The addresses of the agent's shared words, of a system call instruction, and of the stub for one.
        self._words = self._syscall = self._stub = 0
        # What to do at the functions that a child cannot go through while it is dormant, by their addresses.
        self._exits: dict[int, Callable[[int], Awaitable[None]]] = {}
        # For each inherited site, whether a hit there may be a stop.
        self._inherited: dict[int, bool] = {}
        self._role = "fork"
        self._was_current = self._is_outdated = self._is_leaving = self._execs = False
        # Set once nobody runs it, so that it can be handed over or let go, by one task at a time.
        self._is_left, self._parting = anyio.Event(), anyio.Lock()

    def _new_tracer(self) -> Tracer:
        return Tracer(self._assembly.backend, self._changed, self._assembly.trap_log, self._on_need)

    def _learn_addresses(self, runner: Runner) -> None:
        self._words = runner.agent.words_address or self._words
        self._syscall, self._stub = runner.target.calls.syscall_instruction, runner.target.calls.syscall_stub
        exits: dict[str, Callable[[int], Awaitable[None]]] = {
            name: functools.partial(self._on_change_of_user, *how) for name, how in _CHANGES_OF_USER.items()
        }
        exits |= {"execve": self._on_execve, "prctl": self._on_prctl}
        self._exits = {runner.target.calls.address(name): on_hit for name, on_hit in exits.items()}

    def inherit(self, parent: Runner) -> None:
        """For a forked child, while its parent has not moved."""
        sites = parent.target.sites
        self._learn_addresses(parent)
        for hook in (
            hook for address in sites.addresses() for hook in sites.at(address) if hook.is_inherited
        ):
            self._inherited[hook.address] = self._inherited.get(hook.address) or not hook.is_routine
        self._table.mirror(parent.table)
        self._was_current = not parent.is_behind
        self._is_outdated = parent.is_behind or self._table.differs_from(self._sessions_table)

    @property
    def age(self) -> float:
        return anyio.current_time() - self._born

    @property
    def is_suspended(self) -> bool:
        return self.tracer.is_suspended

    @property
    def _can_catch_up(self) -> bool:
        return self._is_outdated and not self.is_suspended

    @property
    def role(self) -> str:
        """The agent works it out after a fork, from the frames of `multiprocessing`."""
        if self._words:
            with contextlib.suppress(OSError), open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
                memory.seek(self._words + 8 * words.ROLE)
                return (
                    memory.read(words.ROLE_BYTES).partition(b"\0")[0].decode(errors="replace") or self._role
                )
        return self._role

    async def caught_up(self) -> None:
        """Returns once it has the latest breakpoints."""

        def is_behind() -> object:
            return self._can_catch_up or (self._runner and self._runner.agent.is_behind)

        await self._changed.until(lambda: self._is_leaving or not is_behind())

    def _on_need(self) -> None:
        self.wants_session = True
        self._leave()

    def _leave(self) -> None:
        self._is_leaving = True
        self._changed.notify()
        if self._runner:
            self._runner.is_leaving = True

    def note_change(self) -> None:
        if NAN_FILTER in self._sessions_table.filters:
            self._on_need()
        self._is_outdated |= self._table.differs_from(self._sessions_table)
        self._changed.notify()

    def _set_words(self, values: dict[int, int]) -> None:
        if self._words:
            self.tracer.write((self._words + 8 * at, it.to_bytes(8, "little")) for at, it in values.items())

    # Running

    async def follow_fork(self, birth: Birth) -> None:
        """Returns when the child has ended, or has to be handed over or released."""
        async with self._following():
            await self._seize(self.tracer)
            await birth.end_wait(self.tracer)
            self._set_words({words.DORMANT: 1, words.ADOPTED: 1, words.ROLE: 0, words.HOLD: 0, words.STEP: 0})
            self.tracer.insert_all([*self._inherited, *self._exits])
            await self._doze()
            if not self._is_leaving:
                await self.tracer.halt()
                self.tracer.remove_all()
                await self._wake(0, bool)

    async def follow_greeter(self, tid: int, role: str, let_go: Callable[[], object]) -> None:
        """As `follow_fork`, for an interpreter whose thread waits until `let_go` is called."""
        self._role = role
        async with self._following():
            await self.tracer.attach(self.pid)
            await self._wake(tid, let_go)

    @contextlib.contextmanager
    def _until_over(self) -> Iterator[None]:
        try:
            yield
        except (Ended, Leaving):
            pass
        except Exception:
            # A session has the means to say what is wrong.
            log.exception("Following the child %d has failed", self.pid)
            self.wants_session = bool(self.tracer.threads)

    @contextlib.asynccontextmanager
    async def _following(self) -> AsyncIterator[None]:
        try:
            with self._until_over():
                yield
            with contextlib.suppress(Ended):
                await self.tracer.halt()
            # If the proxy is killed now, a thread goes on from its breakpoint before the guardian can act.
            self.tracer.write(self.tracer.sites.items())
        finally:
            self._leave()
            self._is_left.set()

    async def _seize(self, tracer: Tracer) -> None:
        deadline = anyio.current_time() + _SEIZE_SECONDS
        while True:
            try:
                return await tracer.attach(self.pid)
            except PermissionError:
                if anyio.current_time() > deadline:
                    raise
                await anyio.sleep(_RETRY_SECONDS)

    async def _doze(self) -> None:
        """Runs the child with nothing but its inherited sites, until that is not enough."""
        tracer = self.tracer
        while not (self._is_leaving or self._can_catch_up or tracer.interrupted):
            tracer.check()
            if not tracer.events:
                seen = self._changed.count
                await tracer.run(None, (), {})
                if seen == self._changed.count:
                    await self._changed.wait()
                continue
            event = tracer.events[0]
            pc = (await tracer.registers(event.tid))[cpu.PC]
            if event.cause is StopCause.SIGNAL or self._inherited.get(pc):
                self._on_need()
            elif pc in self._exits:
                await self._exits[pc](tracer.events.popleft().tid)
            else:
                return

    async def _on_execve(self, tid: int) -> None:
        """A set-user-id program would not get its rights under a tracer. A Python greets the session anew."""
        address = (await self.tracer.registers(tid))[cpu.ARGUMENTS[0]]
        path = os.fsdecode(LiveProcess(self.pid).read_some(address, _PATH_MAX).partition(b"\0")[0])
        if os.access(f"/proc/{self.pid}/{'root' if path.startswith('/') else 'cwd'}/{path}", os.X_OK):
            self._execs = True
            self._leave()

    async def _on_prctl(self, tid: int) -> None:
        registers = await self.tracer.registers(tid)
        if [registers[name] % 2**32 for name in cpu.ARGUMENTS[:2]] == [_PR_SET_DUMPABLE, 0]:
            self._before_closing()

    async def _on_change_of_user(self, field: str, count: int, tid: int) -> None:
        registers = await self.tracer.registers(tid)
        ids = {registers[name] % 2**32 for name in cpu.ARGUMENTS[:count]} - {_UNCHANGED_ID}
        if len(ids.union(map(int, procfs.status(self.pid, field)))) > 1:
            self._before_closing()

    def _before_closing(self) -> None:
        """A child whose agent has not heard of the fork is on its way to an exec, as in `subprocess`."""
        if self._words and LiveProcess(self.pid).integer(self._words + 8 * words.ADOPTED):
            self._leave()
        else:
            self._on_need()

    async def _wake(self, greeter: int, let_go: Callable[[], object]) -> None:
        """With a greeter, the agent is loaded through that thread. Else it is the parent's."""
        runner = self._runner = self._assembly.unseen_runner(self.tracer, self._table, self._changed)
        target, runner.is_leaving = runner.target, self._is_leaving
        self._learn_addresses(runner)
        self._on_runner(runner)

        async def keep_current() -> None:
            await self._changed.until(lambda: runner.phase is not Phase.STARTING)
            let_go()
            while True:
                self._is_outdated = self._table.differs_from(self._sessions_table)
                self._changed.notify()
                await self._changed.until(lambda: self._can_catch_up)
                async with target.loop.lock.held():
                    self._table.mirror(self._sessions_table)
                    with contextlib.suppress(UserError):
                        await runner.update_breakpoints()

        async with target.loop.lock.held():
            if not greeter:
                await target.follow_libraries()
                await runner.agent.inherit(self._words, self._was_current)
            self._table.mirror(self._sessions_table)
            await (runner.begin(greeter) if greeter else runner.update_breakpoints())
            for address, on_hit in self._exits.items():
                await target.sites.add(Hook(address, on_hit, is_routine=True, is_inherited=False))
            self._learn_addresses(runner)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep_current)
            with self._until_over():
                async with target.loop.lock.held():
                    await runner.run_to_first_stop()
                self.wants_session = True
            tasks.cancel_scope.cancel()

    # The end

    @contextlib.asynccontextmanager
    async def _left(self) -> AsyncIterator[None]:
        self._leave()
        await self._is_left.wait()
        async with self._parting:
            yield

    async def release(self) -> None:
        """It runs on undebugged, unless it has been handed over."""
        async with self._left():
            if self.tracer.threads and not self._execs:
                self._set_words({words.ACTIVE: 0})
            await self.tracer.detach()

    async def hand_over(self, heir: int) -> Json:
        """What its session needs. `heir` is the process of that session, which is about to attach."""
        threads: list[Json] = []
        async with self._left():
            with contextlib.suppress(UserError, OSError):
                if not self._execs:
                    threads = await handover.give(self.tracer, self._syscall, self._stub, heir)
            await self.tracer.detach()
        origins = self._runner.triage.throws.origins.exported() if self._runner else []
        return {"threads": threads, "origins": origins}

    async def take_back(self, given: Json) -> None:
        """The session has failed before its attach, and the threads would wait for ever."""
        self.tracer = tracer = self._new_tracer()
        with contextlib.suppress(OSError, UserError):
            await self._seize(tracer)
            await handover.take(tracer, given["threads"])
            for event in tracer.events:
                if event.cause is StopCause.SIGNAL:
                    tracer.threads[event.tid].signal = event.detail, 0, 0
        await self.release()
