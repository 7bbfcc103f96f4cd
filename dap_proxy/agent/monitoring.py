"""The engine's events from `sys.monitoring`, on CPython 3.12 and newer."""

from __future__ import annotations

import sys
from sys import _current_frames, _getframe

from .breakpoints import ANY_LINE, lines_of
from .frames import caller, chain
from .native import DO_NOTHING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .engine import Engine
    from .native import Native, Plan

_api: Any = type(sys)("monitoring")
vars(_api).update(vars(vars(sys)["monitoring"]))
_events = _api.events
_LINES = _events.LINE | _events.JUMP
_ENTRIES = _events.PY_START | _events.PY_RESUME | _events.PY_THROW
# debugpy, pdb, coverage and cProfile count on getting the lower ones.
_TOOLS = (5, 4, 3)
_VERDICTS = (_api.DISABLE, None)


def _line_at(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


class Monitoring:
    """Lines are watched only in code that has a breakpoint, which is noticed when that code is entered."""

    def __init__(self, engine: Engine, native: Native) -> None:
        self._engine = engine
        self._tool: int | None = None
        # The code that has been made to report its instructions.
        self._followed: CodeType | None = None
        callbacks: dict[int, Any] = {
            _events.PY_START: self._on_start,
            _events.PY_RESUME: self._on_resume,
            _events.PY_THROW: self._on_throw,
            _events.LINE: self._on_line,
            _events.JUMP: self._on_jump,
            _events.INSTRUCTION: lambda code, offset: engine.on_instruction(_getframe(1)),
            _events.PY_RETURN: self._on_return,
            _events.RAISE: self._on_raise,
            _events.PY_UNWIND: self._on_unwind,
        }
        self._callbacks = {event: native.guarded(callback) for event, callback in callbacks.items()}
        if sys.version_info >= (3, 13):
            native.redirect(sys.settrace, self._on_settrace)

    def _on_settrace(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> Plan | None:
        """CPython drops a frame's opcode events when a second tool joins, until they are asked for anew."""
        frames = [frame for frame in chain(caller()) if frame.f_trace_opcodes]
        if not frames:
            return None
        original(*arguments, **keywords)
        for frame in frames:
            frame.f_trace_opcodes = False
            frame.f_trace_opcodes = True
        return DO_NOTHING

    def _wanted(self) -> int:
        engine, breakpoints = self._engine, self._engine.breakpoints
        # The frames of a greenlet that waits are not listed anywhere.
        has_hidden_frames = breakpoints.has_lines and "greenlet" in sys.modules
        return int(
            _ENTRIES * breakpoints.has_lines
            | _LINES * has_hidden_frames
            | _events.PY_START * bool(breakpoints.functions)
            | _events.LINE * engine.wants_all_lines
            | _events.JUMP * engine.is_holding
            | _events.PY_RETURN * engine.is_stepping
            | _events.RAISE * ("raised" in engine.filters)
            | _events.PY_UNWIND * (engine.is_stepping or engine.wants_unwinding)
        )

    def refresh(self, restart: bool) -> None:
        wanted = self._wanted()
        if wanted and self._tool is None:
            self._take_tool()
        if self._tool is None:
            return
        if wanted != _api.get_events(self._tool):
            _api.set_events(self._tool, wanted)
        self._follow(frame.f_code if (frame := self._engine.instructions_of) else None)
        if restart and wanted:
            running = self._running_code() if self._engine.breakpoints.has_lines else []
            for code in {id(each): each for each in running}.values():
                self._watch(code)
            _api.restart_events()

    def _running_code(self) -> list[CodeType]:
        return [it.f_code for ident in _current_frames() for it in chain(_current_frames().get(ident))]

    def _take_tool(self) -> None:
        self._tool = next((tool for tool in _TOOLS if _api.get_tool(tool) is None), None)
        if self._tool is None:
            raise RuntimeError("Other tools use all the ids of sys.monitoring that are free for a debugger.")
        _api.use_tool_id(self._tool, "dap-proxy")
        for event, callback in self._callbacks.items():
            _api.register_callback(self._tool, event, callback)

    def _switch(self, code: CodeType, events: int, is_on: bool) -> None:
        before = _api.get_local_events(self._tool, code)
        if before != (after := before & ~events | events * is_on):
            _api.set_local_events(self._tool, code, after)

    def _follow(self, code: CodeType | None) -> None:
        before, self._followed = self._followed, code
        for each in filter(None, (before, code)) if before is not code else ():
            self._switch(each, _events.INSTRUCTION, each is code)

    def _watch(self, code: CodeType) -> None:
        lines = self._engine.breakpoints.in_file(code.co_filename)
        if ANY_LINE in lines or (lines and not lines_of(code).isdisjoint(lines)):
            self._switch(code, _LINES, True)

    def _verdict(self, is_wanted: bool, generation: int, code: CodeType, place: int) -> object:
        """With a GIL, no other thread can run between the comparison of the generations and the return."""
        return _VERDICTS[is_wanted | (generation != self._engine.generation)]

    def _on_start(self, code: CodeType, offset: int) -> object:
        engine = self._engine
        generation = engine.generation
        self._watch(code)
        is_wanted = code.co_name in engine.breakpoints.functions and engine.on_call(_getframe(1))
        return self._verdict(is_wanted, generation, code, offset)

    def _on_resume(self, code: CodeType, offset: int) -> object:
        generation = self._engine.generation
        self._watch(code)
        return self._verdict(False, generation, code, offset)

    def _on_throw(self, code: CodeType, offset: int, error: BaseException) -> None:
        self._watch(code)

    def _on_line(self, code: CodeType, line: int) -> object:
        engine = self._engine
        generation = engine.generation
        return self._verdict(engine.on_line(_getframe(1), code, line), generation, code, -line)

    def _on_jump(self, code: CodeType, source: int, destination: int) -> object:
        """A loop on one line comes back to it without a LINE event."""
        if destination > source:
            return self._verdict(False, self._engine.generation, code, source)
        engine = self._engine
        generation, line = engine.generation, _line_at(code, destination)
        # The frame cannot tell where the jump comes from: on 3.12 it is at the destination already.
        is_wanted = (
            line is not None and line == _line_at(code, source) and engine.on_line(_getframe(1), code, line)
        )
        return self._verdict(is_wanted, generation, code, source)

    def _on_return(self, code: CodeType, offset: int, value: object) -> object:
        engine = self._engine
        generation = engine.generation
        return self._verdict(engine.on_return(_getframe(1), value), generation, code, offset)

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        self._engine.on_raise(_getframe(1), error, error.__traceback__)

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        self._engine.on_unwind(_getframe(1), error, error.__traceback__)
