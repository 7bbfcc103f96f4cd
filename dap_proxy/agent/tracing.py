"""The engine's events from a C trace function, on CPython 3.10 and 3.11.

`agent_client.natives` generates that function. Unlike the one behind `sys.settrace`, it copies no variables
into or out of frames, passes each event on to the program's own trace function, and calls Python only for
events that are wanted, at places that have not declined them.
"""

from __future__ import annotations

import sys

from . import words
from .frames import ASYNC_GENERATOR, COROUTINE, GENERATOR
from .native import DO_NOTHING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Any

    from .engine import Engine
    from .native import Native, Plan

_SUSPENDS = GENERATOR | COROUTINE | ASYNC_GENERATOR
_YIELD_FROM, _YIELD_VALUE, _RESUME = 72, 86, 151
_MOST_NAMES = 50_000
_NONE_DISABLED = memoryview(bytes(8 * words.DISABLED_COUNT)).cast("Q")


def _is_resumed(frame: FrameType) -> bool:
    code, at = frame.f_code, frame.f_lasti
    return bool(code.co_flags & _SUSPENDS) and at >= 0 and code.co_code[at : at + 2] != bytes([_RESUME, 0])


def _is_suspended(frame: FrameType) -> bool:
    code, at = frame.f_code, frame.f_lasti
    # 3.10 steps back, to run its instruction again.
    return bool(code.co_flags & _SUSPENDS) and (
        code.co_code[at] == _YIELD_VALUE or code.co_code[at + 2 : at + 3] == bytes([_YIELD_FROM])
    )


class Tracing:
    def __init__(self, engine: Engine, native: Native) -> None:
        self._engine = engine
        self._native = native
        self._tracer = native.reference(self._on_event)
        # The table of declined places has the addresses of these strings, which no other may get.
        self._names: dict[int, str] = {}
        # The event for a frame's end by an exception does not say which. This is the last one in the frame.
        self._raised: dict[int, tuple[BaseException, TracebackType]] = {}
        # The frame that has been made to report its instructions.
        self._followed: FrameType | None = None
        native.redirect(sys.settrace, self._on_settrace)

    def _on_settrace(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> Plan:
        try:
            original(*arguments, **keywords)
        except RuntimeError as error:
            # CPython refuses a call from within another only once, so a second try would succeed.
            return (_ for _ in ()).throw, (error,), {}
        self._native.call("retrace")
        return DO_NOTHING

    def refresh(self, restart: bool) -> None:
        engine, shared = self._engine, self._native.shared
        leaves = engine.is_stepping or engine.wants_unwinding
        shared[words.EVENTS] = events = (
            bool(engine.breakpoints.functions) << words.CALL
            | ("raised" in engine.filters or engine.wants_unwinding) << words.EXCEPTION
            | (engine.breakpoints.has_lines or engine.wants_all_lines) << words.LINE
            | leaves << words.RETURN
            | leaves << words.UNWIND
            | bool(engine.instructions_of) << words.OPCODE
        )
        self._follow(engine.instructions_of)
        if restart:
            self._restart()
        if not leaves:
            self._raised.clear()
        if bool(events) != bool(shared[words.TRACER]):
            shared[words.TRACER] = self._tracer if events else 0
            self._native.call("retrace")

    def _follow(self, frame: FrameType | None) -> None:
        if self._followed:
            self._followed.f_trace_opcodes = False
        self._followed = frame if frame and not frame.f_trace_opcodes else None
        if self._followed:
            self._followed.f_trace_opcodes = True

    def _restart(self) -> None:
        # No other thread can run between these two.
        self._native.shared[words.DISABLED :] = _NONE_DISABLED
        self._names = {}

    def _on_event(self, frame: FrameType, event: int, argument: Any) -> bool | None:
        """True has the place decline this event, and None every line of its file."""
        engine, code = self._engine, frame.f_code
        generation, is_wanted = engine.generation, True
        if event == words.LINE:
            is_wanted = engine.on_line(frame, code, frame.f_lineno)
        elif event == words.CALL:
            is_wanted = code.co_name in engine.breakpoints.functions
            if is_wanted and not _is_resumed(frame):
                engine.on_call(frame)
        elif event == words.EXCEPTION:
            if engine.needs_exception(frame):
                self._raised[id(frame)] = argument[1:]
            engine.on_raise(frame, *argument[1:])
        elif event == words.OPCODE:
            engine.on_instruction(frame)
        elif event == words.UNWIND:
            engine.on_unwind(frame, *self._raised.pop(id(frame), (None, None)))
        elif not _is_suspended(frame):
            self._raised.pop(id(frame), None)
            is_wanted = engine.on_return(frame, argument) or engine.needs_exception(frame)
        if not is_wanted:
            if len(self._names) > _MOST_NAMES:
                self._restart()
            name = code.co_filename if event == words.LINE else code.co_name
            self._names[id(name)] = name
        is_file_wanted = (
            event != words.LINE or engine.wants_all_lines or engine.breakpoints.in_file(code.co_filename)
        )
        verdict = False if is_wanted else True if is_file_wanted else None
        # No other thread can run between this comparison and the return.
        return (False, verdict)[generation == engine.generation]
