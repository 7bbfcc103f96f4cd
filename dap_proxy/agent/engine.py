"""Decides where Python stops: at breakpoints, at the end of a step, for exceptions, and beside another stop.

`monitoring.py` or `tracing.py` feeds it events. Each handler gives True if it wants that event at that place
again. Otherwise the place runs at full speed until the next `refresh`.
"""

from __future__ import annotations

import posix
import sys
from _thread import get_ident, get_native_id
from time import pthread_getcpuclockid

from . import templates, words
from .breakpoints import ANY_LINE, Breakpoints, lines_of
from .frames import ASYNC_GENERATOR, COROUTINE, GENERATOR, chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType, TracebackType
    from typing import Any, Literal

    from .agent import Agent
    from .breakpoints import Breakpoint
    from .monitoring import Monitoring
    from .native import Native
    from .tracing import Tracing

    StepKind = Literal["in", "over", "out", "entry"]

_AWAITS = COROUTINE | ASYNC_GENERATOR
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# These steer loops and generators, and are no errors.
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)


class _TemplateStep:
    def __init__(self, frame: FrameType, place: templates.Place, kind: StepKind) -> None:
        self._place, self.kind, self._depth = place, kind, _template_depth(frame)

    def ends_at(self, frame: FrameType, place: templates.Place) -> bool:
        """Step Over passes the other templates that this line includes."""
        if self.kind == "out" or place == self._place:
            return False
        return self.kind == "in" or place[0] == self._place[0] or _template_depth(frame) <= self._depth


def _template_depth(frame: FrameType) -> int:
    return sum(map(templates.is_rendering, chain(frame)))


class _Step:
    def __init__(
        self, ident: int, frame: FrameType | None, kind: StepKind, serial: int, until: int = 0
    ) -> None:
        self.ident, self.frame, self.kind, self.serial = ident, frame, kind, serial
        # The offsets from the frame's place to an instruction at which the step ends too. Empty for none.
        self.way = range(frame.f_lasti, until + 1) if frame and until else range(0)
        # For a step from a template's line. Its `frame` is then that of the Python code around the template.
        self.template: _TemplateStep | None = None
        self.code = frame.f_code if frame else None
        self.line = frame.f_lineno if frame else None
        # Where it may end in that frame. A loop on its own line, such as a comprehension, runs at full speed.
        self.lines = lines_of(frame.f_code) - {self.line} if frame else set()
        # A step that another thread arms has a frame, or waits for the program's first line.
        self._tid = get_native_id() if ident == get_ident() and not frame else 0
        # This tells threads apart too. `get_native_id` calls `syscall`, where a step may have a breakpoint.
        self._clock = pthread_getcpuclockid(ident) if self._tid else 0

    def stays_on_line(self, frame: FrameType) -> bool:
        """Whether this is another pass through the line that is being stepped over, as in a comprehension."""
        if self.kind != "over" or self.ident != get_ident() or frame.f_lineno != self.line or not self.code:
            return False
        code = frame.f_code
        return frame is self.frame or (
            code.co_name in _COMPREHENSIONS and code.co_filename == self.code.co_filename
        )

    def has_lost_thread(self) -> bool:
        """A step that has left the user's code may outlive its thread, whose ident the next thread gets."""
        if not self._tid:
            return False
        if self.ident == get_ident():
            return self._clock != pthread_getcpuclockid(self.ident)
        try:
            posix.sched_getscheduler(self._tid)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def _is_other_debuggers_thread() -> bool:
    """debugpy marks its own threads, and Jupyter's kernel those that must go on answering."""
    thread = getattr(sys.modules.get("threading"), "_active", {}).get(get_ident())
    return bool(getattr(thread, "is_pydev_daemon_thread", False))


def _new_source(engine: Engine, native: Native) -> Monitoring | Tracing:
    if "t" in sys.abiflags:
        from .parallel import ParallelMonitoring

        return ParallelMonitoring(engine, native)
    if sys.version_info >= (3, 12):
        from .monitoring import Monitoring

        return Monitoring(engine, native)
    from .tracing import Tracing

    return Tracing(engine, native)


class Engine:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._shared = agent.native.shared
        self.breakpoints = Breakpoints(agent)
        self._places = templates.Places(agent.frames.own_variables)
        self.filters: set[str] = set()
        # The launch key `breakOnSystemExit`.
        self.exit_codes: list[Any] | None = None
        self._step: _Step | None = None
        # A place that one thread must not pass, and the exception that it gets there.
        self._barrier: tuple[int, CodeType, int, int | None, type[BaseException]] | None = None
        # What the functions that a frame has called during a step have returned, by their names.
        self.returned: tuple[FrameType | None, dict[str, object]] = None, {}
        # Rises at each `refresh`. A verdict from before that must not switch an event off.
        self.generation = 0
        # The thread that runs an injected call, and so must not wait for another.
        self.lone_thread = 0
        self._source = _new_source(self, agent.native)

    # What the source must deliver

    @property
    def is_stepping(self) -> bool:
        return self._step is not None

    @property
    def is_holding(self) -> bool:
        return bool(self._shared[words.HOLD])

    @property
    def wants_all_lines(self) -> bool:
        return bool(self._step or self._barrier or self._shared[words.HOLD])

    @property
    def wants_unwinding(self) -> bool:
        """Whether an exception filter needs to hear of frames that an exception ends."""
        return "userUnhandled" in self.filters or self._watches_exits

    @property
    def _watches_exits(self) -> bool:
        """No hook hears of the SystemExit that ends a program."""
        return self.exit_codes is not None and "uncaught" in self.filters

    @property
    def instructions_of(self) -> FrameType | None:
        """The frame whose every instruction is wanted."""
        step = self._step
        return step.frame if step and step.way else None

    def refresh(self, restart: bool = True) -> None:
        """`restart` switches on again the events that handlers have declined."""
        self.generation += 1
        self._source.refresh(restart)

    def reset(self) -> None:
        """Leaves the program as if no debugger had been there, ready for the next one."""
        self.breakpoints, self.filters = Breakpoints(self._agent), set()
        self._step = self._barrier = None
        self.returned = None, {}
        self._shared[words.HOLD] = 0
        self.refresh()

    def _is_void(self) -> bool:
        """Notices that the proxy has left, or that a step has ended without a stop in Python."""
        if not self._shared[words.ACTIVE]:
            self.reset()
            return True
        if (step := self._step) and (step.serial != self._shared[words.STEP] or step.has_lost_thread()):
            if self._step is step:
                self._step, self.returned = None, (None, {})
            self.refresh(restart=False)
        return False

    # Orders

    def arm(self, ident: int, frame: FrameType | None, kind: StepKind, serial: int, until: int) -> None:
        if frame and (place := self._template_place(frame)):
            self._step_in_template(ident, frame, place, kind, serial)
        elif kind == "out" and frame and frame.f_code.co_flags & GENERATOR:
            # A generator is left at its next `yield`.
            self._step_in_caller(_Step(ident, frame, kind, serial))
        else:
            self._step = _Step(ident, frame, kind if frame or kind == "entry" else "in", serial, until)
            self.refresh()

    def _template_place(self, frame: FrameType) -> templates.Place | None:
        place = self._places.of(frame) if templates.is_rendering(frame) else None
        return place if place and self._agent.rule.is_users(place[0]) else None

    def _step_in_template(
        self, ident: int, frame: FrameType, place: templates.Place, kind: StepKind, serial: int
    ) -> None:
        callers = (it for it in chain(frame) if not templates.is_rendering(it))
        caller = next(filter(self._agent.is_users, callers), None)
        step = _Step(ident, caller, "over" if caller and kind != "in" else "in", serial)
        step.template = _TemplateStep(frame, place, kind)
        self._step = step
        self.refresh()

    def bar(self, frame: FrameType, error: type[BaseException]) -> None:
        """This thread raises the error whenever it comes to the frame's place again."""
        self._barrier = get_ident(), frame.f_code, frame.f_lasti, frame.f_lineno, error
        self.refresh()

    def _step_in_caller(self, step: _Step) -> None:
        """Goes on to the next line of the nearest caller that is the user's, or else to any such line."""
        assert step.frame and step.code
        heir = None
        for caller in chain(step.frame.f_back) if step.kind != "in" else ():
            if step.code.co_flags & _AWAITS and not caller.f_code.co_flags & _AWAITS:
                # Beyond a task lies its event loop, which may run for ever.
                break
            if place := self._template_place(caller):
                return self._step_in_template(step.ident, caller, place, "over", step.serial)
            if self._agent.is_users(caller):
                heir = caller
                break
        self._step = _Step(step.ident, heir, "over" if heir else "in", step.serial)
        self.refresh()

    # Events

    def _hits(self, breakpoints: list[Breakpoint], frame: FrameType, at_line: bool) -> bool:
        ids = [each.id for each in breakpoints if each.stops(frame)]
        if not ids or (self._step and self._step.stays_on_line(frame)):
            return False
        self._stop(frame, {"reason": "breakpoint", "ids": ids, "at_line": at_line})
        return True

    def _stop(self, frame: FrameType, report: dict[str, object]) -> None:
        if self._step and self._step.ident == get_ident():
            self._step = None
        self._agent.stop(frame, report)

    def on_call(self, frame: FrameType) -> bool:
        """A function starts, or a generator runs for the first time."""
        breakpoints = self.breakpoints.functions.get(frame.f_code.co_name)
        if breakpoints and not self._is_void() and self._agent.is_users(frame):
            self._hits(breakpoints, frame, at_line=False)
        return bool(breakpoints)

    def on_line(self, frame: FrameType, code: CodeType, line: int) -> bool:
        if self._is_void():
            return False
        lines = self.breakpoints.in_file(code.co_filename)
        breakpoints = lines.get(line)
        if breakpoints and self._hits(breakpoints, frame, at_line=True):
            return True
        if (ANY_LINE in lines or self._step) and templates.is_rendering(frame):
            self._on_template_code(frame, line)
            return True
        if not self.wants_all_lines:
            return bool(breakpoints)
        if (barrier := self._barrier) and barrier[3] == line:
            if barrier[:3] == (get_ident(), code, frame.f_lasti):
                self._agent.raise_on_leaving(barrier[4])
            return True
        step, is_users = self._step, self._agent.is_users(frame)
        if step and step.ident == get_ident() and self._ends_at_line(step, frame, line, is_users):
            self._stop(frame, {"reason": "step", "serial": step.serial, "at_line": True})
            return True
        if self._shared[words.HOLD] and is_users:
            if not _is_other_debuggers_thread():
                self._agent.stop(frame, {"reason": "held"})
            return True
        # Code without a file may be the user's in one call and not in the next.
        may_enter = step and step.kind in ("in", "entry") and (is_users or code.co_filename == "<string>")
        may_go_on = step and step.code and line in step.lines and code.co_filename == step.code.co_filename
        return bool(breakpoints or may_enter or may_go_on)

    def _on_template_code(self, frame: FrameType, line: int) -> None:
        place, step = self._places.entered(frame, line), self._step
        if not (place and self._agent.rule.is_users(place[0])):
            return
        if self._hits(self.breakpoints.in_template(*place), frame, at_line=False):
            return
        is_own = step and step.ident == get_ident()
        if step and is_own and (step.template.ends_at(frame, place) if step.template else step.kind == "in"):
            self._stop(frame, {"reason": "step", "serial": step.serial})
        elif self._shared[words.HOLD]:
            self._agent.stop(frame, {"reason": "held"})

    @staticmethod
    def _ends_at_line(step: _Step, frame: FrameType, line: int, is_users: bool) -> bool:
        if frame is step.frame:
            return step.kind != "out" and line != step.line and frame.f_lasti not in step.way
        if not is_users or step.kind in ("over", "out"):
            return False
        if step.template and step.template.kind != "in":
            return not _template_depth(frame)
        if step.kind == "entry":
            # `site` runs the lines of .pth files, and the program's `sitecustomize`.
            return not any(each.f_globals.get("__name__") == "site" for each in chain(frame))
        # While a coroutine waits, other tasks run.
        return not (step.code and step.code.co_flags & _AWAITS) or any(
            it is step.frame for it in chain(frame)
        )

    def on_instruction(self, frame: FrameType) -> None:
        step = self._step
        if step and frame is step.frame and frame.f_lasti == step.way.stop - 1 and not self._is_void():
            self._stop(frame, {"reason": "step", "serial": step.serial, "reached": True})

    def on_return(self, frame: FrameType, value: object) -> bool:
        """A function ends. A `yield` or an `await` is not reported."""
        if self._is_void() or not (step := self._step):
            return False
        caller = frame.f_back
        if step.ident == get_ident() and step.frame:
            if step.frame in (frame, caller) and self._agent.shows_return_values:
                self._note_return(frame, value)
            if frame is step.frame and caller and self._agent.is_users(caller):
                self._stop(caller, {"reason": "step", "serial": step.serial, "returned": True})
            elif frame is step.frame:
                self._step_in_caller(step)
        return frame.f_code is step.code or caller is step.frame or self._agent.is_users(frame)

    def _note_return(self, frame: FrameType, value: object) -> None:
        code = frame.f_code
        if self.returned[0] is not frame.f_back:
            self.returned = frame.f_back, {}
        if not code.co_name.startswith("<"):
            self.returned[1][getattr(code, "co_qualname", code.co_name)] = value

    def _is_error(self, error: BaseException) -> bool:
        if not isinstance(error, SystemExit):
            return not isinstance(error, _CONTROL_FLOW)
        code: Any = error.code
        if self.exit_codes is None:
            return bool(code)
        ranges = [each for each in self.exit_codes if isinstance(each, dict)]
        if isinstance(code, int) and any(it.get("from", 0) <= code <= it.get("to", 0) for it in ranges):
            return True
        # A message in place of a code always counts.
        return code in self.exit_codes or not isinstance(code, int | None)

    def on_raise(self, frame: FrameType, error: BaseException, traceback: TracebackType | None) -> None:
        """An exception is raised in a frame, or comes into it from a call."""
        if (
            "raised" in self.filters
            and not self._is_void()
            and self._is_error(error)
            and self._agent.is_users(frame)
        ):
            self._agent.stop(frame, {"reason": "exception", "mode": "always"}, error, traceback)

    def needs_exception(self, frame: FrameType) -> bool:
        """Whether `on_unwind` has to be told which exception ends this frame."""
        return self._leaves_users_code(frame) or (self._watches_exits and frame.f_back is None)

    def _leaves_users_code(self, frame: FrameType) -> bool:
        caller = frame.f_back
        is_last = caller is None or not self._agent.is_users(caller)
        return "userUnhandled" in self.filters and is_last and self._agent.is_users(frame)

    def on_unwind(
        self, frame: FrameType, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """An exception ends a frame. It is known if the frame `needs_exception`."""
        if self._is_void():
            return
        if error is not None and self._is_error(error) and self._leaves_users_code(frame):
            self._agent.stop(frame, {"reason": "exception", "mode": "userUnhandled"}, error, traceback)
        if (
            isinstance(error, SystemExit)
            and self._watches_exits
            and not frame.f_back
            and self._is_error(error)
        ):
            self._agent.stop(frame, {"reason": "exception", "mode": "unhandled"}, error, traceback)
        if (step := self._step) and frame is step.frame:
            self._step_in_caller(step)
