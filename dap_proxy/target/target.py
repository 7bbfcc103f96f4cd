"""One program image under the native debugger, from an attach or an exec to the next exec or the end."""

import signal
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property

import anyio

from dap_proxy.arch.assembler import Call
from dap_proxy.cpython.interpreter import Interpreter, ThreadState, find_version
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import SYS_FUTEX, LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.symbols.code import Code
from dap_proxy.symbols.sources import Sources
from dap_proxy.target.calls import SYS_RESTART, SYSCALL, Calls
from dap_proxy.target.events import Observer
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.waiting import Signal

# Told of the libraries that have come, and of those that have gone.
LibraryWatcher = Callable[[list[Library], list[Library]], Awaitable[None]]
_SHORT_CALL_SECONDS = 2


class Target:
    def __init__(
        self,
        process: Process,
        native: Debugger,
        changed: Signal,
        sources: Sources,
        observer: Observer,
        just_my_code: bool,
        search_path: Sequence[str],
    ) -> None:
        self.process = process
        self.native = native
        self.changed = changed
        self.observer = observer
        self.libraries = Libraries(process, search_path)
        self.code = Code(native, self.libraries, sources, just_my_code, observer)
        self.sites = Sites(native)
        self.watchers: list[LibraryWatcher] = []
        # Surrounds a call into the program. The trap puts its own here.
        self.without_trap: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        self._known: list[Library] = []
        self._interpreter: Interpreter | None = None
        self.interpreter_library: Library | None = None

    @property
    def live(self) -> LiveProcess:
        if not isinstance(self.process, LiveProcess):
            raise UserError("A core file is read-only: its program cannot run or be changed.")
        return self.process

    def must_be_live(self) -> None:
        assert self.live

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.native, self.live, self.libraries)

    # Libraries

    @property
    def is_followed(self) -> bool:
        return bool(self._known)

    async def follow_libraries(self) -> None:
        if isinstance(self.process, LiveProcess) and (address := self.libraries.change_hook):
            hook = Hook(address, self._on_load, self.libraries.settled_condition, is_routine=True)
            await self.sites.add(hook)
        await self._on_load(0)

    async def _on_load(self, tid: int) -> None:
        self.libraries.refresh()
        now, before = list(self.libraries), set(self._known)
        new, gone = [each for each in now if each not in before], list(before.difference(now))
        self._known = now
        self.code.is_prepared &= not new
        if self.interpreter_library in gone:
            self.interpreter_library = self._interpreter = None
        if not self.interpreter_library:
            self.interpreter_library = next((each for each in new if each.exported("PyEval_EvalCode")), None)
        for reason, libraries in (("removed", gone), ("new", new)):
            for library in libraries:
                self.observer.libraries_changed(library, reason)
        for watcher in list(self.watchers) if new or gone else ():
            await watcher(new, gone)

    # The interpreter

    @property
    def interpreter(self) -> Interpreter | None:
        """Raises UserError for one that is not supported."""
        if self._interpreter is None and (library := self.interpreter_library):
            # The program may hold the copy of a data symbol that everyone uses.
            symbol = self.libraries.exported
            version = find_version(self.process, symbol, library.path)
            self._interpreter = Interpreter(self.process, version, symbol, pid=self.process.pid)
        return self._interpreter

    def thread_states(self) -> dict[int, ThreadState]:
        return {state.tid: state for state in self.interpreter.threads()} if self.interpreter else {}

    def gil_holder(self) -> int | None:
        holder = self.interpreter and self.interpreter.gil_holder()
        return holder.tid if holder else None

    async def waits_for_gil(self, tid: int) -> bool:
        """Whether a halted thread is in a futex call on the GIL, or about to make it again."""
        call = self.process.syscall(tid) if isinstance(self.process, LiveProcess) else None
        if call and call.number in (SYS_FUTEX, SYS_RESTART) and not self.native.knows_registers(tid):
            # The kernel answers sooner than the debugger.
            return bool(self.interpreter and call.first_argument in self.interpreter.gil_range())
        registers = await self.native.registers(tid)
        is_at_syscall = SYSCALL in self.process.read_some(registers["rip"] - 2, 4)
        # Another call may find the address left in the register.
        if call and call.pc == registers["rip"] and call.number not in (SYS_FUTEX, SYS_RESTART):
            return False
        return bool(is_at_syscall and self.interpreter and registers["rdi"] in self.interpreter.gil_range())

    # Running a thread for the debugger's own purposes

    async def attend(
        self, tid: int, only: Collection[int] | None, done: Callable[[], object], seconds: float
    ) -> StopEvent | None:
        """Runs threads until `done`, until the time is up, or until `tid` gets a signal, which is returned.

        That thread passes breakpoints. Other threads stay parked at theirs, for later.
        """
        native, deadline, seen = self.native, anyio.current_time() + seconds, set[int]()
        while True:
            native.check()
            halt = next((each for each in native.halts if id(each) not in seen), None)
            if halt is None:
                if done() or anyio.current_time() >= deadline:
                    return None
                await native.run(only)
                with anyio.CancelScope(deadline=deadline):
                    await self.changed.until(
                        lambda: len(native.halts) > len(seen) or done() or native.is_over
                    )
                continue
            hooks = []
            if halt.cause is StopCause.BREAKPOINT and (only is None or halt.tid in only):
                hooks = self.sites.at((await native.registers(halt.tid))["rip"])
            if halt.tid != tid and not (hooks and all(hook.is_routine for hook in hooks)):
                seen.add(id(halt))
                continue
            native.halts.remove(halt)
            if halt.cause in (StopCause.SIGNAL, StopCause.EXEC):
                return halt
            for hook in hooks:
                if hook.is_routine:
                    await hook.on_hit(halt.tid)
            native.release(halt.tid)

    async def call(
        self, tid: int, calls: Sequence[Call], alone: bool = True, seconds: float = _SHORT_CALL_SECONDS
    ) -> tuple[int, ...]:
        """For C functions that may be abandoned halfway."""

        async def supervise(end: int) -> None:
            halt = await self.attend(tid, [tid] if alone else None, bool, seconds)
            if (
                halt is None
                or halt.detail != signal.SIGTRAP
                or (await self.native.registers(tid))["rip"] != end
            ):
                raise UserError("A call that the debugger made in the program did not return.")

        return await self.calls.run(tid, calls, supervise)
