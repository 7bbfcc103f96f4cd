"""One program under the native debugger, from an attach or an exec to the next exec or the end."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import cast

from dap_proxy.arch import cpu
from dap_proxy.binary.unwind import Registers
from dap_proxy.cpython.interpreter import Interpreter, ThreadState, find_version
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.process import jit
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.symbols.code import Code, kind_of
from dap_proxy.symbols.observer import Observer
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target import entry_page
from dap_proxy.target.calls import Calls, UntilSignal
from dap_proxy.target.forks import Forks, is_c_library
from dap_proxy.target.interrupted import InterruptedCalls
from dap_proxy.target.page_guards import PageGuards
from dap_proxy.target.run_loop import Lock, RunLoop
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import Threads
from dap_proxy.target.traps import Traps
from dap_proxy.waiting import Signal

# Told of the libraries that have come, and of those that have gone.
LibraryWatcher = Callable[[list[Library], list[Library]], Awaitable[None]]


class Target:
    """Puts the parts of this package together, and follows the program's libraries and its interpreter."""

    def __init__(
        self,
        process: Process,
        libraries: Libraries,
        native: Debugger,
        code: Code,
        lock: Lock,
        changed: Signal,
        observer: Observer,
    ) -> None:
        self.process = process
        self.libraries = libraries
        self.native = native
        self.code = code
        self.changed = changed
        self.observer = observer
        self.threads = Threads(native, lambda halted: self.interrupted.restart(halted))
        if self.is_live:
            self.threads.before_halt = self.interrupted.note
        self.sites = Sites(native, self.threads, self.has_fatal_trap)
        self.loop = RunLoop(native, self.threads, self.sites, lock, changed)
        self.watchers: list[LibraryWatcher] = []
        self._known: list[Library] = []
        self._may_have_unloaded = False
        self._unreadable_told = 0
        self._interpreter: Interpreter | None = None
        self.interpreter_library: Library | None = None

    # What only a live process has

    @property
    def is_live(self) -> bool:
        return isinstance(self.process, LiveProcess)

    @property
    def live(self) -> LiveProcess:
        self.must_be_live()
        return cast(LiveProcess, self.process)

    def must_be_live(self) -> None:
        if not self.is_live:
            raise UserError("A core file is read-only: its program cannot run or be changed.")

    @cached_property
    def interrupted(self) -> InterruptedCalls:
        return InterruptedCalls(self.native, self.live, self.libraries)

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.native, self.threads, self.loop, self.live, self.libraries, self.interrupted)

    @cached_property
    def traps(self) -> Traps:
        guards = PageGuards(self.native, self.threads, self.calls, self.live, self.libraries)
        forks = Forks(self.native, self.threads, self.sites, self.loop, self.live, self.calls)
        return Traps(self.native, self.threads, self.sites, forks, self.live, self.code, guards)

    async def visit(self, tid: int, visit: Callable[[Registers], object]) -> None:
        """Halts a thread for a look. It takes the run loop's lock."""
        async with self.loop.lock.held():
            await self.sites.disengage()
            await self.threads.halt([tid])
            visit(await self.native.registers(tid))

    def original_code(self, address: int) -> bytes:
        """What a library's file has in the place of a breakpoint there."""
        library = self.libraries.at(address)
        return library.elf.read_loaded(address - library.bias, len(cpu.TRAP_INSTRUCTION)) if library else b""

    def has_fatal_trap(self, address: int) -> bool:
        code = self.original_code(address) or self.process.read_some(address, len(cpu.TRAP_INSTRUCTION))
        return cpu.is_fatal_trap(code)

    # Libraries

    @property
    def is_followed(self) -> bool:
        return bool(self._known)

    async def follow_libraries(self) -> None:
        if self.is_live:
            self.watchers.insert(0, self.traps.libraries_changed)
            if address := self.libraries.change_hook:
                condition = self.libraries.change_condition
                await self.sites.add(Hook(address, self._on_loader, condition, is_routine=True))
        await self._note_libraries()

    async def _on_loader(self, tid: int) -> None:
        if self.libraries.is_unloading:
            self._may_have_unloaded = True
            await self._let_unload(tid)
        elif not self.libraries.is_loading:
            await self._note_libraries()

    async def _let_unload(self, tid: int) -> None:
        """lldb cannot take a breakpoint out of memory that is gone, and then believes it to be there still.

        The loader does not say what it is about to unmap. So all candidates are without breakpoints, and the
        other threads halted, until it has finished.
        """
        candidates = [it.span for it in self.libraries if kind_of(it) not in (Kind.SYSTEM, Kind.INTERPRETER)]
        if addresses := [at for at in self.sites.addresses() if any(at in span for span in candidates)]:
            await self.threads.halt()
            async with self.sites.withdrawn(addresses):
                self.threads.release(tid)
                known = self._known
                await self.loop.run(UntilSignal(self.loop, tid, [tid], lambda: self._known is not known), 1)

    async def _note_libraries(self) -> None:
        self.libraries.refresh(is_append_only=self.is_followed and not self._may_have_unloaded)
        self._may_have_unloaded &= self.is_live and self.libraries.is_unloading
        now, before = list(self.libraries), set(self._known)
        new, gone = [each for each in now if each not in before], list(before.difference(now))
        self._known = now
        self.code.libraries_changed(new, gone)
        unreadable = self.libraries.unreadable if self.is_live else {}
        untold = list(unreadable)[self._unreadable_told :]
        for path in untold:
            self.observer.say(f"{path} cannot be read or debugged. {unreadable[path]}\n")
        self._unreadable_told = len(unreadable)
        if self.interpreter_library in gone:
            self.interpreter_library = self._interpreter = None
        if not self.interpreter_library:
            self.interpreter_library = next((each for each in new if each.exported("PyEval_EvalCode")), None)
        for library in gone:
            await self.sites.forget(library.span)
            self.native.partly_read.discard(library)
        if self.is_live and any(map(is_c_library, new)) and not any(map(is_c_library, before)):
            await entry_page.unguard(self.native, self.live, self.libraries, self.calls)
        if self.is_live and (gone or any(map(is_c_library, new))):
            await self.native.follow_libraries(self.libraries.change_hook or 0)
        for reason, libraries in (("removed", gone), ("new", new)):
            for library in libraries:
                self.observer.libraries_changed(library, reason)
        for library in new if self.is_live else ():
            if library.jit_descriptor and (address := library.defined(jit.CHANGE_HOOK)):
                await self.sites.add(Hook(address, lambda _: self._note_libraries(), is_routine=True))
        for watcher in list(self.watchers) if new or gone or untold else ():
            await watcher(new, gone)
        for library in gone:
            self.libraries.close(library)

    # The interpreter

    @property
    def interpreter(self) -> Interpreter | None:
        """Raises UserError for one that is not supported."""
        if self._interpreter is None and (library := self.interpreter_library):
            # The program may hold the copy of a data symbol that everyone uses.
            symbol = self.libraries.exported
            version = find_version(self.process, symbol, library.path)
            self._interpreter = Interpreter(
                self.process, version, symbol, pid=self.process.own_pid, outer_id=self.process.outer_id
            )
        return self._interpreter

    def thread_states(self) -> dict[int, ThreadState]:
        """Of a thread that uses several interpreters, its state in the main one."""
        return {state.tid: state for state in self.interpreter.threads()} if self.interpreter else {}

    def gil_holder(self) -> int | None:
        holder = self.interpreter and self.interpreter.gil_holder()
        return holder.tid if holder else None

    def attached(self) -> dict[int, ThreadState]:
        """The threads that may run Python now: the GIL's holder, or any number if there is no GIL."""
        return {state.tid: state for state in self.interpreter.attached()} if self.interpreter else {}

    def is_attached(self, tid: int) -> bool:
        return tid in self.attached()

    @property
    def lacks_gil(self) -> bool:
        return bool(self.interpreter and not self.interpreter.has_gil())

    async def waits_for_gil(self, tid: int) -> bool:
        """Whether a halted thread is in a futex call on the GIL, or about to make it again."""
        gil = self.interpreter.gil_range() if self.interpreter else range(0)
        call = self.process.syscall(tid) if isinstance(self.process, LiveProcess) else None
        if call and call.number in cpu.FUTEX_CALLS and not self.native.knows_registers(tid):
            # The kernel answers sooner than the debugger.
            return call.first_argument in gil
        registers = await self.native.registers(tid)
        size = len(cpu.SYSCALL_INSTRUCTION)
        code = self.process.read_some(registers[cpu.PC] - size, 2 * size)
        # Another call may find the address left in the register.
        has_called = call and call.pc == registers[cpu.PC] and code[:size] == cpu.SYSCALL_INSTRUCTION
        if call and has_called and call.number not in cpu.FUTEX_CALLS:
            return False
        is_at_syscall = cpu.SYSCALL_INSTRUCTION in code
        return is_at_syscall and registers[cpu.SYSCALL_ARGUMENTS[0]] in gil
