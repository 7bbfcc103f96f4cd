"""Parks threads that stop, and answers the proxy.

A request comes by the socket, where the listener takes it or hands it to the parked thread that it names, or
by a call to `enter` that the proxy injects on a thread which the native debugger holds.
"""

import _queue
import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import json
import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import depth, frames, pristine, signals
from .link import Json, Link

if TYPE_CHECKING:
    from .engine import Engine
    from .values import Values


class Cancelled(BaseException):
    """The proxy raises this in an evaluation that has to end."""


# The key of the inbox that takes all requests until the program starts.
_EVERYTHING = -1
_SYNCHRONOUS = {_signal.SIGTRAP, _signal.SIGSEGV, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL}


def _interruptibly(work: Callable[..., Any], *arguments: Any) -> Any:
    """The proxy raises Cancelled only on a thread that has a frame of this name."""
    return work(*arguments)


class Agent:
    def __init__(self) -> None:
        self.link: Link | None = None
        self.options: Json = {}
        self.frames = frames.Frames()
        self.enter = self._enter
        self._engine: Engine | None = None
        self._values: Values | None = None
        self._last_reply: bytes = b""
        self._last_uncaught: BaseException | None = None
        self._reset()

    def _reset(self) -> None:
        self.listener = 0
        self._busy: set[int] = set()
        self._inboxes: dict[int, _queue.SimpleQueue[Json]] = {}
        self._bystanders: set[int] = set()
        self._holding = False
        self._stops_on_uncaught = False
        # The proxy writes here the last request that it has stopped waiting for.
        self._withdrawn = ctypes.c_uint64()
        self._ready: _queue.SimpleQueue[Json] = _queue.SimpleQueue()
        self._left: _queue.SimpleQueue[Json] = _queue.SimpleQueue()

    # Life cycle

    def serve(self, link: Link, options: Json, wait: bool) -> None:
        self._reset()
        self.link, self.options = link, options
        if wait:
            self._inboxes[_EVERYTHING] = _queue.SimpleQueue()
        # The listener inherits this mask, so the program's signals never land on it.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals() - _SYNCHRONOUS)
        try:
            _thread.start_new_thread(depth.headroom()(self._listen), (link,))
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        self._ready.get()
        if wait:
            with signals.Deferral(None):
                self._unobserved(lambda: self._await_start(link))

    def _await_start(self, link: Link) -> None:
        """This thread answers meanwhile, since it may hold the import lock of a module that debugpy needs."""
        inbox = self._inboxes[_EVERYTHING]
        while (request := inbox.get())["op"] not in ("start", "resume"):
            link.send(self._answer(request))
        self._step_on(None, request.get("arguments", {}))

    def _step_on(self, frame: FrameType | None, order: Json) -> None:
        try:
            if order.get("step"):
                self.engine.arm(_thread.get_ident(), frame, order["step"], order["serial"])
        except Exception as error:
            self.log(f"The step has failed, and the program runs on: {frames.error_text(error)}\n")

    def _listen(self, link: Link) -> None:
        self.listener = _thread.get_ident()
        self._busy.add(self.listener)
        if sys.version_info >= (3, 11):
            ctypes.pythonapi.PyThreadState_EnterTracing(ctypes.c_void_p(depth.thread_state()))
        ready = {"event": "ready", "listener": _thread.get_native_id(), "entry": id(self.enter)}
        link.send({**ready, "cancelled": id(Cancelled), "withdrawn": ctypes.addressof(self._withdrawn)})
        self._ready.put({})
        while request := link.receive():
            if inbox := self._inboxes.get(_EVERYTHING) or self._inboxes.get(request.get("on", 0)):
                inbox.put(request)
                if request["op"] == "start":
                    del self._inboxes[_EVERYTHING]
            elif request["op"] == "seize":
                link.send_and_keep_gil({"event": "seized"})
            elif (reply := self._answer(request))["id"] or "error" in reply:
                link.send(reply)
        self._leave()
        self._end_evaluations()
        self._busy.discard(_thread.get_ident())
        self._left.put({})

    def close(self) -> None:
        """Ends the listener, which must not outlive an interpreter that a host finalises and starts again."""
        if link := self.link:
            link.stop_receiving()
            self._left.get()

    def _leave(self) -> None:
        link, self.link = self.link, None
        if link:
            link.close()
        self._holding = self._stops_on_uncaught = False
        if self._engine:
            self._engine.rest()
        for inbox in list(self._inboxes.values()):
            inbox.put({"op": "resume"})

    def _end_evaluations(self) -> None:
        for ident, top in sys._current_frames().items():
            if any(frame.f_code is _interruptibly.__code__ for frame in frames.chain(top)):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(Cancelled))

    def forked(self) -> None:
        if self._engine:
            self._engine.forked()
        self._leave()
        self._reset()

    @property
    def engine(self) -> "Engine":
        """debugpy takes a quarter of a second to import, so it waits until something needs it."""
        if self._engine is None:
            from .loading import apart_from_program

            before = set(sys.modules)
            is_alone = sys._current_frames().keys() <= self._busy
            with pristine.lifted(is_alone), apart_from_program(self.options["debugpy"]):
                from .engine import Engine
                from .values import Values

                for folder in (self.options["debugpy"], __file__.rpartition("/")[0]):
                    pristine.shield(sys.modules.keys() - before, folder)
                engine = Engine(self)
                self._values, self._engine = Values(engine.presenter, self.frames), engine
        return self._engine

    @property
    def values(self) -> "Values":
        assert self.engine and self._values
        return self._values

    # Stopping

    def is_busy(self) -> bool:
        """Whether this thread works for the debugger, and so must not stop."""
        return self.link is None or _thread.get_ident() in self._busy

    def _unobserved(self, work: Callable[[], Any]) -> Any:
        ident = _thread.get_ident()
        if ident in self._busy:
            return work()
        self._busy.add(ident)
        try:
            with depth.headroom():
                return work()
        finally:
            self._busy.discard(ident)

    def log(self, text: str) -> None:
        self.tell({"event": "output", "text": text})

    def tell(self, message: Json) -> None:
        if link := self.link:
            link.send(message)

    def uncaught(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, SystemExit | KeyboardInterrupt) or not error.__traceback__:
            return
        if self._stops_on_uncaught and self._last_uncaught is not error:
            # Only the main thread's can come twice, and Python keeps that one alive anyway.
            self._last_uncaught = error if error is getattr(sys, "last_value", None) else self._last_uncaught
            self.stop(None, {"reason": "exception", "mode": "unhandled"}, error)

    def stop(self, frame: FrameType | None, report: Json, error: BaseException | None = None) -> None:
        """Parks this thread until the proxy resumes it."""
        if not self.is_busy():
            with depth.headroom(), signals.Deferral(frame):
                self._unobserved(lambda: self._park(frame, report, error))

    def _park(self, frame: FrameType | None, report: Json, error: BaseException | None) -> None:
        tid, link = _thread.get_native_id(), self.link
        inbox = self._inboxes[tid] = _queue.SimpleQueue()
        self.frames.begin_stop()
        try:
            if report["reason"] == "held":
                self._bystanders.add(tid)
            if link is None or not link.is_intact() or (report["reason"] == "held" and not self._holding):
                return
            message = {**report, "event": "stopped", "tid": tid, "top": frame and frames.key(frame)}
            if error is not None:
                message["exception"] = self.frames.describe_exception(error, frame)
            while (request := self._exchange(link, message, inbox))["op"] != "resume":
                message = self._answer(request)
            if report["reason"] == "held":
                # Its report may have crossed the release on the wire.
                link.send({"event": "left", "tid": tid})
            self._step_on(frame, request)
        finally:
            self._bystanders.discard(tid)
            self._inboxes.pop(tid, None)
            self.frames.end_stop()

    @staticmethod
    def _exchange(link: Link, message: Json, inbox: Any) -> Json:
        data = link.encode(message)
        while True:
            try:
                request: Json = link.send_then(data, inbox.get)
                return request
            except Cancelled:
                data = b""

    # Requests

    def _enter(self, request: bytes) -> bytes:
        reply: bytes = self._unobserved(lambda: json.dumps(self._answer(json.loads(request))).encode())
        self._last_reply = reply
        return reply

    def _answer(self, request: Json) -> Json:
        if 0 < request.get("id", 0) <= self._withdrawn.value:
            return {"id": request["id"], "error": "withdrawn"}
        try:
            operation, arguments = request["op"], request.get("arguments", {})
            handler = self._OPERATIONS.get(operation)
            result = handler(self, **arguments) if handler else self._look(operation, arguments)
            return {"id": request.get("id"), "result": result}
        except BaseException as error:
            return {"id": request.get("id"), "error": frames.error_text(error)}

    def _look(self, operation: str, arguments: Json) -> Any:
        values = self.values
        try:
            return _interruptibly(values.answer, operation, arguments)
        finally:
            # Entering a function delivers a Cancelled that is still pending, here rather than in the program.
            (lambda: None)()

    def _set_breakpoints(self, breakpoints: list[Json], filters: list[str]) -> Json:
        self._stops_on_uncaught = "uncaught" in filters
        if self._engine is None and not breakpoints and not {"raised", "userUnhandled"} & set(filters):
            return {"placed": [], "newThreads": None}
        return self.engine.set_breakpoints(breakpoints, filters)

    def _hold(self) -> None:
        """Has every other thread park at its next line."""
        self._holding = True
        if others := {ident: top for ident, top in sys._current_frames().items() if ident not in self._busy}:
            self.engine.hold(others)

    def _release(self, keep: int) -> None:
        self._holding = False
        if self._engine:
            self._engine.release(keep)
        for tid in list(self._bystanders):
            if inbox := self._inboxes.get(tid):
                inbox.put({"op": "resume"})

    def _arm(self, ident: int, frame: frames.Key | None, step: str, serial: int) -> None:
        self.engine.arm(ident, self.frames.find(ident, frame) if frame else None, step, serial)

    def _forget(self) -> None:
        if self._values:
            self._values.forget()
        self.frames.clear_snapshots()

    _OPERATIONS: dict[str, Callable[..., Any]] = {  # noqa: RUF012
        "breakpoints": _set_breakpoints,
        "load": lambda self: bool(self.engine),
        "hold": _hold,
        "release": _release,
        "arm": _arm,
        "forget": _forget,
        "cancel": _end_evaluations,
        "resume": lambda self: None,
    }
