"""One step, in either language and across the boundary, from the request to the stop.

A step never single-steps. It sets a trap at every place where it could end, arms a Python step if Python is
or gets involved, and lets the program run. The first arrival that qualifies wins. `places.py` works out
the addresses, and `inlining.py`, `intrusions.py` and `passing.py` say which arrivals do not qualify.
"""

from dap_proxy.agent_client.client import AgentClient, AgentState
from dap_proxy.arch import cpu
from dap_proxy.inspection.stacks import Stack
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.stepping import inlining, passing, places
from dap_proxy.stepping.intrusions import Intrusions
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import NextEvent, Report, StepKind, Stop, StopReason
from dap_proxy.target.target import Target

_FRAMES_SEARCHED = 128
_EVALUATOR = "_PyEval_EvalFrameDefault"
_THROWS, _CATCH = ("__cxa_throw", "__cxa_rethrow"), "__cxa_begin_catch"


class Step:
    def __init__(
        self,
        target: Target,
        agent: AgentClient,
        tid: int,
        kind: StepKind,
        serial: int,
        at: Stop,
        until: int = 0,
    ) -> None:
        """`at` is the stop that the step leaves, perhaps another thread's.

        The step also ends if its frame comes to the instruction `until`, as `targets.Call` names one.
        """
        self._target = target
        self._code = target.code
        self._agent = agent
        self._traps = target.traps
        self._tid = tid
        self._kind = kind
        self._serial = serial
        self._at = at
        self._until = until
        # The native frame that the step starts in with the inlined calls around it, outermost first.
        self._start: list[NativeFrame] = []
        self._own_code: list[range] = []
        self._own_lines: set[int] = set()
        # The stack address above which a frame is the starting one or older.
        self._floor = 0
        self._exits: dict[int, places.Exit] = {}
        # The starting frame, while a deeper call of its function runs.
        self._comeback: MachineFrame | None = None
        self._runtime_hooks: dict[int, str] = {}
        # While an exception unwinds, the places passed in clean-up code.
        self._passed: set[int] | None = None
        self._intrusions: Intrusions
        # The calls that were on the stack when the step began.
        self._older: set[passing.Call] = set()
        # The glue that the starting frame returns to, from where the same Python call may reach more code.
        self._glue: MachineFrame | None = None
        self._closed = passing.ClosedLibraries(target)

    async def take(self, stack: Stack, next_event: NextEvent) -> Stop:
        self._traps.tid = self._tid
        self._target.watchers.append(self._libraries_changed)
        try:
            await self._begin(stack)
            while True:
                event = await next_event(self._tid)
                if isinstance(event, Stop):
                    # Another stop has come before the end of the step.
                    return event
                if isinstance(event, Report):
                    stop = self._reported(event)
                elif (stop := await self._arrived(event.address)) is None:
                    self._target.threads.release(self._tid)
                if stop:
                    return stop
        finally:
            self._target.watchers.remove(self._libraries_changed)

    # Setting the trap

    def _is_stoppable(self, frame: Frame) -> bool:
        return places.is_stoppable(self._code, frame)

    async def _begin(self, stack: Stack) -> None:
        frames, at = await stack.upto(_FRAMES_SEARCHED), self._at
        self._older = set(map(passing.call_of, stack.machine))
        self._intrusions = Intrusions(self._target, self._tid, stack.machine)
        is_parked = self._tid in self._agent.parked
        # The user may have stopped in library code on purpose, and then steps in it.
        is_chosen = is_parked or (
            at.tid == self._tid and at.reason not in (StopReason.PAUSE, StopReason.EXCEPTION)
        )
        live = [
            it for it in frames if isinstance(it, NativeFrame) or (isinstance(it, PythonFrame) and it.raw)
        ]
        start = next((it for it in live if is_chosen or self._is_stoppable(it)), live[0] if live else None)
        if self._kind is StepKind.IN:
            await self._watch_libraries(start)
        if isinstance(start, NativeFrame):
            await self._begin_native(stack, start)
        elif isinstance(start, PythonFrame) and start.raw:
            self._floor = start.raw.anchor
            await self._trap_exits(stack, start)
        if is_parked:
            self._agent.release_others(but=self._tid)
            self._agent.parked.resume(self._tid, self._kind, self._serial, self._until)
        elif isinstance(start, PythonFrame):
            await self._agent.arm(start.key, self._kind, at, self._until)

    async def _watch_libraries(self, start: Frame | None) -> None:
        await self._libraries_changed(list(self._target.libraries), [])
        await self._closed.watch()
        # Only a step that starts in CPython's own code enters more of that.
        if isinstance(start, NativeFrame) and kind_of(start.machine.library) is Kind.INTERPRETER:
            for library in list(self._target.libraries):
                if kind_of(library) is Kind.INTERPRETER and self._code.has_user_code(library):
                    await self._traps.watch(library)

    async def _begin_native(self, stack: Stack, start: NativeFrame) -> None:
        chain = await self._code.frames(start.machine, is_top=start.machine is stack.machine[0])
        self._start = [*reversed(chain[len(chain) - start.depth :]), start]
        self._floor = (start.machine.cfa or start.machine.sp + 1) - 1
        if self._kind is not StepKind.OUT or start.depth:
            await self._trap_own_lines(start)
        if self._until:
            self._own_lines.add(self._until)
            await self._traps.insert([self._until])
        await self._trap_exits(stack, start)
        if self._kind is StepKind.IN and self._agent.state is AgentState.JOINED:
            await self._trap_runtime(stack, _EVALUATOR)
        callers = stack.machine[stack.machine.index(start.machine) + 1 :]
        is_outermost = all(isinstance(each.frame, PythonFrame) for each in self._exits.values())
        is_glue = callers and kind_of(callers[0].library) not in (Kind.INTERPRETER, Kind.SYSTEM)
        if self._kind is StepKind.OVER and self._exits and is_outermost and is_glue and not start.depth:
            self._glue = callers[0]
            await self._traps.insert([self._glue.pc])

    async def _trap_own_lines(self, frame: NativeFrame) -> None:
        """The statements of the frame's function, but for those of the line that it is on."""
        stays = self._start[-1].location if self._start and self._kind is not StepKind.OUT else None
        self._own_code = places.extent(frame.machine)
        # A recursive call must not land in the prologue.
        self._own_lines, others = places.statements(self._code, frame, stays, self._kind is StepKind.IN)
        await self._traps.remove(others)
        await self._traps.insert(self._own_lines)

    async def _trap_exits(self, stack: Stack, start: Frame) -> None:
        self._exits = places.exits(self._target, stack, start)
        if self._exits or isinstance(start, NativeFrame):
            await self._traps.insert(self._exits)
            await self._trap_runtime(stack, *_THROWS, _CATCH)

    async def _trap_runtime(self, stack: Stack, *names: str) -> None:
        self._runtime_hooks |= places.runtime_functions(self._target, stack, names)
        await self._traps.insert(self._runtime_hooks)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for library in gone:
            self._own_lines = {address for address in self._own_lines if address not in library.span}
            self._runtime_hooks = {at: it for at, it in self._runtime_hooks.items() if at not in library.span}
            self._passed = self._passed and {at for at in self._passed if at not in library.span}
        for library in new if self._kind is StepKind.IN else ():
            if self._code.may_be_entered(library):
                await self._traps.watch(library)

    # Judging arrivals

    def _reported(self, report: Report) -> Stop | None:
        """When a callback returns, the agent stops in the Python caller, beyond the native one."""
        is_native_next = (
            any(isinstance(each.frame, NativeFrame) for each in self._exits.values()) or self._start
        )
        if report.returned and is_native_next:
            self._agent.parked.resume(
                self._tid, StepKind.IN if self._kind is StepKind.IN else None, self._serial
            )
            return None
        return Stop(StopReason.STEP, self._tid, report, reached=report.reached)

    async def _arrived(self, address: int) -> Stop | None:
        if name := self._runtime_hooks.get(address):
            await self._at_runtime_hook(name, address)
            return None
        sp = (await self._target.native.registers(self._tid))[cpu.SP]
        if (exit := self._exits.get(address)) and sp >= exit.sp:
            return await self._returned(exit.frame)
        if self._glue and address == self._glue.pc:
            if sp >= self._glue.sp:
                await self._go_on_to_next_callee(address)
            else:
                await self._traps.keep(address, self._glue.sp)
            return None
        if await self._closed.explain(address, self._own_lines | {*self._exits, *self._runtime_hooks}):
            return None
        if self._comeback and address == self._comeback.pc:
            if sp < self._comeback.sp:
                return None
            self._comeback = None
            await self._traps.remove([address])
            await self._traps.insert(self._own_lines | self._exits.keys())
        is_statement = address in self._own_lines or (self._kind is StepKind.IN and not exit)
        if self._passed is not None:
            self._passed.add(address)
        elif is_statement and (stop := await self._at_statement(address)):
            return stop
        if self._comeback and address == self._comeback.pc:
            return None
        if exit:
            await self._traps.keep(address, 0 if address in self._own_lines else exit.sp)
        else:
            await self._traps.remove([address])
        return None

    async def _go_on_to_next_callee(self, address: int) -> None:
        """A step off the end of a function that Python has called goes on as Step Into, within that call."""
        await self._traps.remove({address} | self._own_lines - self._exits.keys())
        self._kind, self._glue, self._start, self._own_lines = StepKind.IN, None, [], set()
        await self._libraries_changed(list(self._target.libraries), [])

    async def _at_runtime_hook(self, name: str, address: int) -> None:
        if name == _EVALUATOR:
            await self._traps.remove([address])
            del self._runtime_hooks[address]
            await self._enter_python()
            return
        await self._traps.keep(address)
        if name in _THROWS:
            self._passed = self._passed or set()
            return
        await self._traps.insert(self._passed or ())
        self._passed = None
        stack = await Stack.read(self._target, self._tid)
        await stack.upto(_FRAMES_SEARCHED)
        catcher = next(
            (it for it in stack.frames if isinstance(it, NativeFrame) and it.machine is stack.machine[1]),
            None,
        )
        if catcher and (catcher.machine.cfa or 0) > self._floor:
            await self._caught(stack, catcher)

    async def _caught(self, stack: Stack, catcher: NativeFrame) -> None:
        """An exception has come to rest in the starting frame or an older one."""
        await self._traps.remove(self._exits)
        self._exits, self._comeback = {}, None
        if not self._start or catcher.machine.cfa != self._start[0].machine.cfa:
            await self._traps.remove(self._own_lines)
            self._start, self._floor = [], (catcher.machine.cfa or 0) - 1
        if self._kind is not StepKind.OUT or not self._start:
            owners = [
                it for it in stack.frames if isinstance(it, NativeFrame) and it.machine is catcher.machine
            ]
            if owner := next(filter(self._is_stoppable, owners), None):
                await self._trap_own_lines(owner)
        await self._trap_exits(stack, catcher)

    async def _enter_python(self) -> None:
        if state := self._target.thread_states().get(self._tid):
            here = Stop(StopReason.STEP, self._tid, between_calls=True)
            await self._agent.arm((state.ident, 0, 0), StepKind.IN, here)

    async def _returned(self, frame: Frame) -> Stop | None:
        if isinstance(frame, NativeFrame):
            call = await self._code.frames(frame.machine)
            # The return address may begin the next line, or another inlined call.
            depth = min(frame.depth, inlining.shared_calls(await self._chain(), call) - 1)
            location = next(it for it in call if it.depth == depth).location
            left = next((it for it in self._start[:1] if it.machine.cfa == frame.machine.sp), None)
            return Stop(StopReason.STEP, self._tid, depth=depth, location=location, returned=left)
        if self._is_stoppable(frame):
            return Stop(StopReason.STEP, self._tid, between_calls=True)
        await self._traps.remove(self._exits.keys() | self._own_lines)
        self._start, self._exits = [], {}
        await self._enter_python()
        return None

    async def _chain(self) -> list[NativeFrame]:
        target = self._target
        machine = next(backtrace(target.process, target.libraries, await target.native.registers(self._tid)))
        return await self._code.frames(machine, is_top=True)

    def _is_statement(self, frame: NativeFrame) -> bool:
        place = frame.place
        if frame.kind is Kind.USER and place:
            return self._code.sources.statement(place.file, place.line) is not None
        return self._is_stoppable(frame)

    async def _at_statement(self, address: int) -> Stop | None:
        chain = await self._chain()
        machine, start = chain[0].machine, self._start
        if self._kind is not StepKind.IN and (machine.cfa or 0) <= self._floor:
            await self._wait_out_recursion(machine)
            return None
        origin = start[0].machine if start else None
        if self._kind is StepKind.IN and self._intrusions.has_one(machine, origin):
            return None
        is_same_call = origin and machine.cfa == origin.cfa and any(address in it for it in self._own_code)
        if is_same_call and address == self._until:
            return Stop(StopReason.STEP, self._tid, depth=min(start[-1].depth, chain[0].depth), reached=True)
        candidates = [
            it for it in chain if self._is_statement(it) or (is_same_call and start[-1].kind is not Kind.USER)
        ]
        frame = next(iter(candidates), None)
        if is_same_call:
            frame = inlining.landing(self._kind, start[::-1], chain, candidates)
        elif frame is None and len(chain) == 1 and machine.library:
            await self._traps.remove(places.same_line(machine.library, address) - self._exits.keys())
        if frame and not is_same_call and self._kind is StepKind.IN:
            older = backtrace(self._target.process, self._target.libraries, machine.registers)
            frame = None if await passing.is_converting(self._code, older, self._older) else frame
        return Stop(StopReason.STEP, self._tid, depth=frame.depth) if frame else None

    async def _wait_out_recursion(self, machine: MachineFrame) -> None:
        """A deeper call of the same function would spring the trap on each of its lines."""
        frames = backtrace(self._target.process, self._target.libraries, machine.registers)
        if own := next((frame for frame in frames if (frame.cfa or 0) > self._floor), None):
            await self._traps.remove(self._own_lines - self._exits.keys())
            self._comeback = own
            await self._traps.keep(own.pc, own.sp)
