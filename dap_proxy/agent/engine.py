"""debugpy's engine, pydevd, used as a library. Only this file, `monitoring` and `presenter` touch it.

pydevd decides where Python stops, and presents values. Its own threads and its socket are not started: they
would compete for the GIL, and could be holding pydevd's locks when the native debugger freezes them.
"""

import atexit
import contextlib
import sys
import threading
from collections import deque
from types import FrameType
from typing import TYPE_CHECKING, Any

import debugpy._vendored.force_pydevd  # noqa: F401

# isort: split
import pydevd
import pydevd_file_utils
import pydevd_tracing
from _pydev_bundle import pydev_log
from _pydevd_bundle import pydevd_comm_constants as commands
from _pydevd_bundle import pydevd_constants, pydevd_trace_dispatch
from _pydevd_bundle.pydevd_additional_thread_info import set_additional_thread_info
from _pydevd_bundle.pydevd_api import PyDevdAPI
from _pydevd_bundle.pydevd_breakpoints import FunctionBreakpoint, LineBreakpoint
from _pydevd_bundle.pydevd_process_net_command_json import _convert_rules_to_exclude_filters

from . import generators, monitoring
from .breakpoints import Breakpoint, is_outdated, line_with_code
from .environment import SITE
from .frames import chain, drop_snapshot, error_text
from .link import Json
from .presenter import Presenter
from .rules import is_generated
from .tracing import Tracing

if TYPE_CHECKING:
    from .agent import Agent

_MONITORING = pydevd_constants.PYDEVD_USE_SYS_MONITORING
# The compiled one, where there is one.
_FrameTracer = sys.modules[pydevd_trace_dispatch.fix_top_level_trace_and_get_trace_func.__module__].PyDBFrame
_HOLD = commands.CMD_THREAD_SUSPEND
# Without and with justMyCode.
_STEPS = {
    "in": (commands.CMD_STEP_INTO, commands.CMD_STEP_INTO_MY_CODE),
    "over": (commands.CMD_STEP_OVER, commands.CMD_STEP_OVER_MY_CODE),
    "out": (commands.CMD_STEP_RETURN, commands.CMD_STEP_RETURN_MY_CODE),
    "entry": (commands.CMD_STEP_INTO_MY_CODE, commands.CMD_STEP_INTO_MY_CODE),
    "hold": (_HOLD, _HOLD),
}
_MODES = {pydevd_constants.EXCEPTION_TYPE_USER_UNHANDLED: "userUnhandled"}
_DISPLACED = (
    "The program has set a trace function of its own, as coverage does, and Python has room for only one. "
    "Run it without (for pytest: --no-cov), or on Python 3.12 or newer."
)
_OUTDATED = "The file was saved after the program had started, so its lines may not match the code that runs."


class Engine:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._api = PyDevdAPI()
        self._known: dict[int, Breakpoint] = {}
        self._steps: dict[int, tuple[Any, int]] = {}
        self._local = threading.local()
        self._replaced_tracers: deque[object] = deque(maxlen=4096)
        self._options: Json | None = None
        # Code that needs no tracing unless a thread steps. pydevd empties this when the rules change.
        self._skipped = pydevd_trace_dispatch.global_cache_skips
        self._tracing = (
            None if _MONITORING else Tracing(self._trace, self._has_breakpoints, self._on_displaced)
        )
        self._db = db = pydevd_constants.get_global_debugger() or self._new_debugger()
        self.presenter = Presenter(db)
        db.set_suspend, db.do_wait_suspend = self._mark, self._suspend
        db.handle_breakpoint_condition = self._counts
        in_project = db._files_filtering.in_project_roots
        db._files_filtering.in_project_roots = lambda path: in_project(path) and not is_generated(path)
        if _MONITORING:
            monitoring.start(pydevd.pydevd_sys_monitoring.start_monitoring)
        else:
            db.trace_dispatch, db.set_trace_for_frame_and_parents = self._trace, self._trace_stack

    def _new_debugger(self) -> Any:
        pydev_log._LoggingGlobals._debug_stream = pydevd_constants.NULL
        pydev_log._LoggingGlobals._debug_stream_initialized = True
        db = pydevd.PyDB()
        atexit.unregister(pydevd.stoptrace)
        pydevd_tracing.restore_sys_set_trace_func()
        db.writer = db.cmd_factory = pydevd_constants.NULL
        db.ready_to_run = True
        return db

    def _configure(self) -> None:
        if self._options is not self._agent.options:
            self._options = options = self._agent.options
            ours = (SITE.removesuffix("site"), options["debugpy"], "<breakpoint>")
            self._api.set_dont_trace_start_end_patterns(self._db, ours, ("<breakpoint>",))
            rules = _convert_rules_to_exclude_filters(options["rules"], self._agent.log)
            self._api.set_exclude_filters(self._db, rules)
            self._api.set_use_libraries_filter(self._db, options["justMyCode"])
            self._api.set_show_return_values(self._db, options["showReturnValue"])
            self._api.set_ignore_system_exit_codes(self._db, [0, None])

    def forked(self) -> None:
        pydevd_constants.after_fork()

    def rest(self) -> None:
        """Leaves the program as if no debugger had been there, ready for the next one."""
        for ident in list(self._steps):
            self._disarm(ident)
        self.set_breakpoints([], [])

    # Tracing, before 3.12

    def _on_displaced(self) -> None:
        if self._known:
            self._agent.log(f"Python breakpoints cannot stop now. {_DISPLACED}\n")
            self._agent.tell({"event": "outdated"})

    def _has_breakpoints(self, file: str) -> bool:
        known = self._db.breakpoints
        return bool(known) and pydevd_file_utils.get_abs_path_real_path_and_base_from_file(file)[1] in known

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._agent.is_busy():
            return None
        thread = self._db.threading_active.get(threading.get_ident())
        if thread is None and frame.f_code.co_filename == threading.__file__:
            return None
        thread = thread or threading.current_thread()
        info = getattr(thread, "additional_info", None) or set_additional_thread_info(thread)
        code, is_stepping = frame.f_code, info.pydev_step_cmd != -1
        if event == "call" and generators.is_first_resume(frame):
            self._stop_at_start(frame, info)
        key = code.co_filename, code
        if (key in self._skipped and not is_stepping) or (
            event == "return" and generators.awaits(frame, argument)
        ):
            return None
        # pydevd's own way to its frame tracer swallows what a signal handler raises meanwhile.
        paths = pydevd_file_utils.get_abs_path_real_path_and_base_from_frame(frame)
        cache = pydevd_trace_dispatch.global_cache_frame_skips
        tracer = self._is_traced(frame, paths, is_stepping) and _FrameTracer(
            (self._db, paths, info, thread, cache, key)
        ).trace_dispatch(frame, event, argument)
        if not tracer:
            self._skipped[key] = True
            return None
        frame.f_trace = tracer = self._trace if code.co_flags & generators.ASYNC_GENERATOR else tracer
        return tracer

    def _is_traced(self, frame: FrameType, paths: tuple[str, str, str], is_stepping: bool) -> bool:
        db, caller = self._db, frame.f_back
        kind = db.get_file_type(frame, paths)
        if kind is not None and (kind != db.LIB_FILE or not db.in_project_scope(frame, paths[0])):
            return False
        if not db.is_files_filter_enabled or not db.apply_files_filter(frame, paths[0], False):
            return True
        # A step may end where such a frame returns to the user's.
        return bool(is_stepping and caller and self._is_users(caller))

    def _stop_at_start(self, frame: FrameType, info: Any) -> None:
        """pydevd has no function breakpoints on generators and coroutines here."""
        hook = self._db.function_breakpoint_name_to_breakpoint.get(frame.f_code.co_name)
        if hook and self._is_users(frame) and self._counts(info, hook, frame):
            self._local.reason = commands.CMD_SET_FUNCTION_BREAK
            self._suspend(threading.current_thread(), frame, "call", None)

    def _retrace(self) -> None:
        """A call that the proxy injects may arm a step while this thread is frozen in here."""
        stepping = None
        while stepping != bool(self._steps):
            stepping = bool(self._steps)
            self._set_tracing(stepping)

    def _set_tracing(self, stepping: bool) -> None:
        db = self._db
        on_raise = bool(db.break_on_caught_exceptions or db.break_on_user_uncaught_exceptions)
        if self._tracing:
            self._tracing.see_all(on_raise or stepping)
            self._tracing.switch(bool(on_raise or stepping or self._known), stepping, self._agent.listener)
        else:
            pydevd.pydevd_sys_monitoring.update_monitor_events(suspend_requested=stepping)
            pydevd.pydevd_sys_monitoring.restart_events()

    # Breakpoints

    def set_breakpoints(self, specs: list[Json], filters: list[str]) -> Json:
        """Swaps in the whole set at once, so that a breakpoint that stays is never absent."""
        self._configure()
        self._known = {spec["id"]: self._known.get(spec["id"]) or Breakpoint(spec) for spec in specs}
        files: dict[str, dict[int, Any]] = {}
        functions: dict[str, Any] = {}
        placed = []
        for spec in specs:
            breakpoint, line, problem = self._known[spec["id"]], None, ""
            if name := breakpoint.function.rpartition(".")[2]:
                hook = functions.setdefault(name, FunctionBreakpoint(0, name, "ours", None))
            else:
                line, problem = self._place(breakpoint, spec["path"], spec["line"])
                is_displaced = self._tracing and self._tracing.is_displaced()
                placed.append([breakpoint.id, *((None, _DISPLACED) if is_displaced else (line, problem))])
                if line is None:
                    continue
                lines = files.setdefault(pydevd_file_utils.canonical_normalized_path(spec["path"]), {})
                hook = lines.setdefault(line, LineBreakpoint(0, line, "ours", "None", None))
            vars(hook).setdefault("ours", []).append(breakpoint)
        db = self._db
        db.breakpoints, db.function_breakpoint_name_to_breakpoint = files, functions
        self._api.remove_all_exception_breakpoints(db)
        raised, unhandled = "raised" in filters, "userUnhandled" in filters
        if raised or unhandled:
            self._api.add_python_exception_breakpoint(
                db,
                "BaseException",
                None,
                None,
                raised,
                False,
                unhandled,
                False,
                db.get_use_libraries_filter(),
            )
        if self._tracing:
            self._tracing.breakpoints_changed(set(functions))
        db._clear_caches()
        self._retrace()
        for ident, frame in sys._current_frames().items():
            if ident != self._agent.listener and (self._known or raised or unhandled):
                self._trace_stack(ident, frame)
        wanted = self._tracing and (self._known or raised or unhandled)
        return {
            "placed": placed,
            "newThreads": self._tracing.for_new_threads() if self._tracing and wanted else None,
        }

    def _place(self, breakpoint: Breakpoint, path: str, wanted: int) -> tuple[int | None, str]:
        try:
            breakpoint.check()
        except SyntaxError as error:
            return None, f"The condition is not a Python expression: {error.msg}."
        try:
            line = breakpoint.line or line_with_code(path, wanted)
        except (OSError, SyntaxError, ValueError) as error:
            return None, f"The file cannot be read as Python: {error_text(error)}"
        db = self._db
        if not db.get_require_module_for_filters() and db.apply_files_filter(
            self._api._DummyFrame(path), path, False
        ):
            return None, 'This file is not your code. Set "justMyCode": false, or change "rules".'
        if line is None:
            return None, "There is no code on this line or after it."
        is_new, breakpoint.line = not breakpoint.line, line
        breakpoint.doubt = breakpoint.doubt or (_OUTDATED if is_new and is_outdated(path) else "")
        return line, breakpoint.doubt

    def _counts(self, info: Any, hook: Any, frame: FrameType) -> bool:
        if self._agent.is_busy():
            return False
        self._local.hits = [each.id for each in hook.ours if each.stops(frame, self._agent.log)]
        drop_snapshot(frame)
        return bool(self._local.hits)

    # Steps

    def _trace_stack(self, ident: int, frame: FrameType | None) -> None:
        if _MONITORING:
            self._db.set_trace_for_frame_and_parents(ident, frame)
            return
        for each in chain(frame):
            name = getattr(each.f_trace, "__name__", "")
            if name not in ("trace_dispatch", "_trace") and self._db.get_file_type(each) is None:
                # It may be running now, and CPython calls it without holding a reference.
                self._replaced_tracers.append(each.f_trace)
                each.f_trace = self._trace

    def _is_users(self, frame: FrameType) -> bool:
        db = self._db
        is_hidden = db.get_file_type(frame) not in (None, db.LIB_FILE)
        return not is_hidden and not db.apply_files_filter(frame, frame.f_code.co_filename, False)

    def _set_step(self, ident: int, frame: FrameType | None, step: str, serial: int) -> None:
        is_own = ident == threading.get_ident()
        thread = threading.current_thread() if is_own else self._db.threading_active.get(ident)
        if thread is None:
            return
        info = set_additional_thread_info(thread)
        if step == "out" and frame and frame.f_code.co_flags & generators.GENERATOR:
            # pydevd would wait for the generator's end, past every `yield`.
            callers = (each for each in chain(frame.f_back) if self._is_users(each))
            step, frame = next((("over", caller) for caller in callers), (step, frame))
        command = _STEPS[step][self._agent.options["justMyCode"]]
        info.step_in_initial_location = (frame, frame.f_lineno) if frame and step == "in" else None
        info.pydev_step_stop = frame if step in ("over", "out") else None
        if step == "in" and frame and frame.f_code.co_flags & generators.COROUTINE:
            command, info.pydev_step_stop = commands.CMD_STEP_INTO_COROUTINE, frame
        info.suspend_type = pydevd_constants.PYTHON_SUSPEND
        info.pydev_original_step_cmd = info.pydev_step_cmd = command
        self._steps[ident] = info, serial

    def arm(self, ident: int, frame: FrameType | None, step: str, serial: int) -> None:
        self._configure()
        self._set_step(ident, frame, step if frame or step == "entry" else "in", serial)
        if ident in self._steps:
            self._steps[ident][0].update_stepping_info()
        self._retrace()
        self._trace_stack(ident, frame or sys._current_frames().get(ident))

    def hold(self, tops: dict[int, FrameType]) -> None:
        """A step of its own kind, not pydevd's suspension, under which a thread skips its breakpoints."""
        self._configure()
        for ident, frame in tops.items():
            self._set_step(ident, frame, "hold", 0)
        for info, _ in list(self._steps.values())[:1]:
            info.update_stepping_info()
        self._retrace()
        for ident, frame in tops.items():
            self._trace_stack(ident, frame)

    def _disarm(self, ident: int) -> int:
        info, serial = self._steps.pop(ident, (None, 0))
        if info is not None:
            info.pydev_original_step_cmd = info.pydev_step_cmd = -1
            info.pydev_step_stop = info.step_in_initial_location = None
        return serial

    def release(self, keep: int) -> None:
        """Ends the steps older than this one. A newer one may have overtaken the request, by a call."""
        ended = [(ident, info) for ident, (info, serial) in self._steps.copy().items() if serial < keep]
        for ident, _ in ended:
            self._disarm(ident)
        set_additional_thread_info(threading.main_thread()).update_stepping_info()
        self._retrace()

    def _mark(self, thread: Any, reason: int, *_: Any, **__: Any) -> None:
        if not self._agent.is_busy():
            set_additional_thread_info(thread).pydev_state = pydevd_constants.STATE_SUSPEND
            self._local.reason = reason

    @staticmethod
    def _is_before_entry(thread: Any, frame: FrameType) -> bool:
        """An injected agent is there before `site`, which runs the lines of .pth files like the user's."""
        is_entry = set_additional_thread_info(thread).step_in_initial_location is None
        return is_entry and any(each.f_globals.get("__name__") == "site" for each in chain(frame))

    def _suspend(
        self, thread: Any, frame: FrameType, event: str, argument: Any, exception_type: Any = None
    ) -> None:
        if self._agent.is_busy():
            return
        set_additional_thread_info(thread).pydev_state = pydevd_constants.STATE_RUN
        if self._local.reason == _STEPS["entry"][0] and self._is_before_entry(thread, frame):
            return
        origin = set_additional_thread_info(thread).pydev_step_stop
        serial = self._disarm(threading.get_ident())
        report: Json = {
            "reason": "step" if serial else "held",
            "serial": serial,
            "returned": event == "return",
        }
        if event == "exception":
            report = {"reason": "exception", "mode": _MODES.get(exception_type, "always")}
        elif self._local.reason in (commands.CMD_SET_BREAK, commands.CMD_SET_FUNCTION_BREAK):
            report = {"reason": "breakpoint", "ids": self._local.hits}
        self._agent.stop(frame, report, argument[1] if event == "exception" else None)
        for each in {frame, origin or frame}:
            self._drop_return_values(each)
            drop_snapshot(each)

    @staticmethod
    def _drop_return_values(frame: FrameType) -> None:
        """pydevd keeps them among the caller's variables, where they would live on."""
        variables, name = frame.f_locals, pydevd_constants.RETURN_VALUES_DICT
        if name in variables:
            variables[name].clear()
            # 3.13.0 cannot remove a name.
            with contextlib.suppress(TypeError, ValueError):
                del variables[name]
