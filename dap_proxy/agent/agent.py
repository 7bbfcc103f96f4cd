"""Parks threads that stop, and answers the proxy.

The agent has no thread of its own. A request comes by the connection of a parked thread, or by a call to
`enter` that the proxy injects on a thread which the native debugger holds.
"""

from __future__ import annotations

import posix
import sys
from _thread import allocate_lock, get_ident, get_native_id, start_new_thread
from sys import _current_frames, is_finalizing

from . import frames, handshake, words
from .children import Children
from .connection import dumps, loads
from .debugpy_api import DebugpyApi
from .dormancy import Dormancy
from .engine import Engine
from .hooks import Hooks
from .pool import Pool
from .rules import PythonRule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

    from .connection import Connection, Json
    from .engine import StepKind
    from .nan import TorchNans
    from .native import Native
    from .values import Values

# Further threads that only wait for a stop to end do so without a connection, which takes a descriptor.
_MOST_CONNECTIONS = 100
_POLL_SECONDS = 0.05
# For an error without a number, as an audit hook raises.
_EPERM = 1


class Cancelled(BaseException):
    """The proxy raises this in an evaluation that has to end."""


def _interruptibly(work: Callable[..., Any], *arguments: Any) -> Any:
    """The proxy raises Cancelled only on a thread that has a frame of this name."""
    return work(*arguments)


class Agent:
    def __init__(self, native: Native) -> None:
        self.native = native
        self._shared = native.shared
        self.frames = frames.Frames(native)
        self.rule = PythonRule(True)
        self.shows_return_values = False
        self.engine = Engine(self)
        self._pool = Pool(native)
        self._hooks = Hooks(self)
        self._debugpy_api = DebugpyApi(self)
        self._children = Children(native)
        self._dormancy = Dormancy(self)
        self._options: Json = {}
        self._values: Values | None = None
        self._nans: TorchNans | None = None
        # The threads that work for the debugger, and so must not stop.
        self._busy: set[int] = set()
        self._last_reply = b""
        # To keep signal handlers out of the agent, the runtime names no main thread meanwhile.
        self._main_ident = native.facts["main_ident"]
        main_ident = getattr(sys.modules["_thread"], "_get_main_thread_ident", None)
        native.redirect(main_ident, lambda original, *_: (int, (original() or self._main_ident,), {}))
        posix.register_at_fork(after_in_child=native.guarded(self._after_fork))
        self._shared[words.CANCELLED] = native.reference(Cancelled)
        self._shared[words.ENTRY] = native.reference(native.guarded(self._enter))

    def is_users(self, frame: FrameType) -> bool:
        """Of the code without a file, only the text of `python -c` is."""
        file = frame.f_code.co_filename
        if file.startswith("<"):
            return file == "<string>" and [*frames.chain(frame)][-1].f_code.co_filename == file
        return self.rule.is_users(file)

    def is_busy(self) -> bool:
        return get_ident() in self._busy

    # Sessions

    def _join(self, options: Json) -> None:
        """A session has attached. The agent may have served another before, here or in the parent."""
        self._options, self.shows_return_values = options, options["showReturnValue"]
        self.rule = PythonRule(options["justMyCode"], options["rules"])
        self._pool.reset(options["addresses"].split()[0], options["proxy"])
        handshake.hide_variables()
        self._children.configure(options["addresses"], options["subProcess"], options["launcher"])
        self._debugpy_api.join(options["isDebugpysClient"])
        self.engine.exit_codes = options["breakOnSystemExit"]
        self.engine.reset()
        self._shared[words.WITHDRAWN], self._shared[words.ACTIVE] = 0, 1

    def _leave(self) -> None:
        self._shared[words.ACTIVE] = 0
        self.engine.reset()
        self._watch_nans(False)
        self._forget()

    def _after_fork(self) -> None:
        self._main_ident, frame = get_ident(), frames.caller()
        # `subprocess` forks this way for a `preexec_fn`, and goes straight on to an exec.
        goes_on = frame is not None and frame.f_code.co_name != "_execute_child" and not self.is_busy()
        is_followed = goes_on and self._shared[words.ACTIVE] and self._children.addresses
        # New threads get the idents of those that the fork has left behind.
        self._busy &= {get_ident()}
        is_adopted, self._shared[words.ADOPTED] = self._shared[words.ADOPTED], 0
        if is_adopted and not self._shared[words.DORMANT]:
            # It has stopped in an earlier handler of the fork, and has its own session by now.
            return
        self._pool.reset("", 0)
        if not (is_followed and is_adopted):
            self._leave()
        if is_followed:
            launchers = (it for it in frames.chain(frame) if it.f_code.co_name == "_launch")
            processes = (self.frames.variables(it).get("process_obj") for it in launchers)
            role = handshake.role_after_fork(next(processes, None))
            if is_adopted:
                self._dormancy.begin(role)
                self._forget()
            else:
                handshake.greet(self._children.addresses, {"argv": sys.orig_argv, "role": role})

    # Stopping

    def _connect(self) -> Connection | None:
        if not self._shared[words.ACTIVE] or is_finalizing():
            return None
        for is_last_try in (False, True):
            try:
                return self._pool.take()
            except OSError as error:
                # The proxy has a breakpoint there, if it is still attached. It first looks whether this
                # thread has moved to another network namespace, and the second time tells the user.
                self.native.call("unreachable", error.errno or _EPERM, is_last_try)
        self._leave()
        return None

    def tell(self, event: Json) -> None:
        if self._dormancy.is_on:
            self._dormancy.tell(self._children.addresses, event)
        elif connection := self._connect():
            connection.exchange(event, wait=False)
            self._pool.give_back(connection)

    def log(self, text: str) -> None:
        self.tell({"event": "output", "text": text})

    def line_of(self, pieces: list[str | int]) -> str | None:
        """Has the proxy read the arrays among them, while this thread waits. None if it cannot."""
        connection = None if self._dormancy.is_on else self._connect()
        if connection is None:
            return None
        try:
            reply = connection.exchange({"event": "line", "pieces": pieces})
        finally:
            self._pool.give_back(connection)
        return reply["line"] if reply else None

    def stop(
        self,
        frame: FrameType | None,
        report: Json,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        """Parks this thread until the proxy resumes it."""
        ident = get_ident()
        if self._dormancy.is_on and ident not in self._busy and not self._wake(ident, report):
            return
        if report["reason"] == "held" and len(self._pool.open) >= _MOST_CONNECTIONS:
            timer = allocate_lock()
            while self._shared[words.HOLD] and self._shared[words.ACTIVE]:
                timer.acquire(timeout=_POLL_SECONDS)
        elif ident not in self._busy and (connection := self._connect()):
            self._busy.add(ident)
            try:
                report = {**report, "tid": get_native_id(), "top": frame and frames.key(frame)}
                if error is not None:
                    traceback = traceback or error.__traceback__
                    report["exception"] = self.frames.describe_exception(error, traceback, frame)
                self._go_on(frame, report, self._serve(connection, {"event": "stopped", "report": report}))
            finally:
                self._pool.give_back(connection)
                self.frames.end_stop()
                if self._nans:
                    self._nans.enter()
                self._busy.discard(ident)
            if ident == self._main_ident:
                self._shared[words.RUN_HANDLERS] = 1

    def _wake(self, ident: int, report: Json) -> bool:
        """Waits for a session of this child's own. False if there is nothing to stop for then."""
        self._busy.add(ident)
        try:
            if is_finalizing() or not self._dormancy.end(self._children.addresses):
                self._leave()
            return self._dormancy.renumber(report)
        finally:
            self._busy.discard(ident)
            self._shared[words.RUN_HANDLERS] |= ident == self._main_ident

    def _serve(self, connection: Connection, message: Json | None) -> Json | None:
        """Answers requests. Gives the order to go on, or None if the proxy is gone."""
        while request := connection.exchange(message):
            if request["op"] == "resume":
                arguments: Json = request["arguments"]
                return arguments
            is_unbounded = self._options["outlivesProxy"] and request["arguments"].get("context") == "repl"
            reply = self._answer_watched(request, connection) if is_unbounded else self._answer(request)
            message = reply if reply["id"] else None
        self._pool.drop(connection)
        return None

    def _go_on(self, frame: FrameType | None, report: Json, order: Json | None) -> None:
        if order is None:
            return self._leave()
        if report["reason"] != "held":
            self.engine.returned = None, {}
        if order.get("interrupt"):
            self._interrupt(frame)
        elif order.get("step"):
            self.engine.arm(get_ident(), frame, order["step"], order["serial"], order["until"])
        else:
            self.engine.refresh(restart=False)

    def _interrupt(self, frame: FrameType | None) -> None:
        """The user has pressed Stop. The thread unwinds, and never runs the statement that it stands at."""
        self._hooks.stops_on_uncaught = False
        self.engine.reset()
        if frame:
            error = KeyboardInterrupt if get_ident() == self._main_ident else SystemExit
            self.engine.bar(frame, error)
            self.raise_on_leaving(error)

    def raise_on_leaving(self, error: type[BaseException]) -> None:
        """The traceback then has no frame of the agent's."""
        self._shared[words.RAISE], self._shared[words.RAISE_IN] = id(error), get_ident()

    # Requests

    def _enter(self, request: bytes) -> bytes:
        """The proxy reads the reply after the call, so it has to stay alive."""
        ident, was_busy = get_ident(), self.is_busy()
        self._busy.add(ident)
        self.engine.lone_thread = ident
        try:
            self._last_reply = dumps(self._answer(loads(request)))
        finally:
            self.engine.lone_thread = 0
            if not was_busy:
                self._busy.discard(ident)
        return self._last_reply

    def _answer(self, request: Json) -> Json:
        number, operation, arguments = request.get("id", 0), request["op"], request["arguments"]
        if 0 < number <= self._shared[words.WITHDRAWN]:
            return {"id": number, "error": "withdrawn"}
        printed: dict[str, str] = {}
        try:
            handler = self._OPERATIONS.get(operation)
            result = handler(self, **arguments) if handler else self._look(operation, arguments, printed)
            return {"id": number, "result": result, "printed": printed}
        except BaseException as error:
            text = frames.error_text(error)
            frames.release_traceback(error)
            return {"id": number, "error": text, "printed": printed}

    def _answer_watched(self, request: Json, connection: Connection) -> Json:
        """If the proxy is killed, nobody else ends a console line that loops in a program which runs on."""
        ident, running = get_ident(), allocate_lock()

        def watch() -> None:
            while not running.acquire(timeout=_POLL_SECONDS):
                stack = frames.chain(_current_frames().get(ident)) if connection.has_hung_up() else ()
                if any(frame.f_code.co_name == "_interruptibly" for frame in stack):
                    self.native.call("PyThreadState_SetAsyncExc", ident, id(Cancelled))

        with running:
            start_new_thread(self.native.guarded(watch), ())
            return self._answer(request)

    def _load_values(self) -> Values:
        """debugpy waits until the user first looks at a value."""
        if self._values is None:
            from .presenter import Presenter
            from .values import Values

            self._values = Values(self, Presenter(self.native.bundle(), lambda: self._options))
        return self._values

    def _look(self, operation: str, arguments: Json, printed: dict[str, str]) -> Any:
        from .printing import Printed

        values = self._load_values()
        try:
            if arguments.get("context") != "repl":
                return _interruptibly(values.answer, operation, arguments)
            with Printed(printed, self._options["hasOutputInConsole"]):
                return _interruptibly(values.answer, operation, arguments)
        finally:
            # Entering a function delivers a Cancelled that is still pending, here rather than in the program.
            (lambda: None)()

    def _configure(self, breakpoints: list[Json], filters: list[str], options: Json | None = None) -> Any:
        if options:
            self._dormancy.remember()
            self._join(options)
        self._hooks.stops_on_uncaught = "uncaught" in filters
        self.engine.filters = set(filters)
        self._watch_nans("nan" in filters)
        placed = self.engine.breakpoints.replace(breakpoints)
        self._dormancy.carry_over()
        if options:
            self._shared[words.DORMANT] = options["isDormant"]
        self.engine.refresh()
        return placed

    def _watch_nans(self, is_on: bool) -> None:
        if is_on and self._nans is None:
            from .nan import TorchNans

            self._nans = TorchNans(self)
        if self._nans:
            self._nans.switch(is_on)

    def _hold(self) -> None:
        """Follows the proxy's setting of HOLD."""
        if len(_current_frames()) > 1:
            self.engine.refresh()

    def _arm(self, ident: int, frame: frames.Key | None, step: StepKind, serial: int, until: int) -> None:
        self.engine.arm(ident, self.frames.find(ident, frame) if frame else None, step, serial, until)

    def _forget(self) -> None:
        if self._values:
            self._values.forget()

    def _source(self, frame: tuple[int, int, int]) -> str | None:
        from .texts import text_of

        return text_of(self.frames, self.frames.find(frame[0], frame[1:]))

    def _calls(self, frame: tuple[int, int, int]) -> list[Json]:
        from .calls import calls_ahead

        return calls_ahead(self.frames.find(frame[0], frame[1:]))

    def _destination(self, frame: tuple[int, int, int], line: int) -> int | None:
        from .jumps import destination

        return destination(self.frames.find(frame[0], frame[1:]), line)

    def _jump(self, frame: tuple[int, int, int], line: int) -> str | None:
        from .jumps import jump

        return jump(self.frames.find(frame[0], frame[1:]), line)

    def _flush(self) -> None:
        """Writes out what the program's files have buffered, before the program is killed."""
        from .flushing import flush_files

        _interruptibly(flush_files)

    _OPERATIONS: dict[str, Callable[..., Any]] = {  # noqa: RUF012
        "configure": _configure,
        "load": lambda self: bool(self._load_values()),
        "hold": _hold,
        "arm": _arm,
        "forget": _forget,
        "flush": _flush,
        "source": _source,
        "calls": _calls,
        "destination": _destination,
        "jump": _jump,
        "interrupt": lambda self: self.native.call(
            "PyThreadState_SetAsyncExc", self._main_ident, id(KeyboardInterrupt)
        ),
    }
