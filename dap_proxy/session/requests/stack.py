"""Threads, their stacks, and the exception that a stop is for."""

import os

from dap_proxy.control.inspector import Inspector
from dap_proxy.control.runner import Phase
from dap_proxy.cpython.interpreter import ThreadState
from dap_proxy.errors import UserError
from dap_proxy.inspection import teams
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.requests import source
from dap_proxy.session.session import Family, Needs, Session
from dap_proxy.symbols.frames import Frame, NativeFrame, Note, PythonFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

requests = Family()

# The most frames that one request gives.
MOST_FRAMES = 5000
_MOST_ATTRIBUTES = 100
# What `totalFrames` adds while the end of the stack has not been reached, to have the editor ask on.
_MORE = 20
_RUNS_ON = Note("[This child runs on. Pause it, and it gets a debug session.]")


def _python_name(target: Target, state: ThreadState) -> str | None:
    """From the Thread object, which is `self` in a thread's oldest frames."""
    interpreter = target.interpreter
    assert interpreter
    if state.tid == target.process.pid:
        return "MainThread"
    for frame in interpreter.frames(state)[:-4:-1]:
        if frame.name == "_bootstrap" and (thread := dict(interpreter.locals(frame)).get("self")):
            name = dict(interpreter.objects.children(thread, 0, _MOST_ATTRIBUTES)).get("_name")
            return interpreter.objects.describe(name).text[1:-1] if name else None
    return None


@requests.handles("threads", Needs.PROGRAM)
async def threads(session: Session, arguments: Arguments) -> Json:
    runner, names = session.runner, session.thread_names
    target, is_ours = runner.target, runner.agent.safe_point.is_ours
    states, holder = target.thread_states(), target.gil_holder()
    shows_gil = runner.phase is Phase.NATIVE_STOP and holder and not is_ours(holder)
    attached = target.attached() if runner.phase is Phase.NATIVE_STOP and target.lacks_gil else {}
    stopper = target.interpreter.world_stopper() if target.interpreter and attached else None
    listed = []
    for tid in session.thread_events.update(runner):
        if tid not in names and tid in states and (name := _python_name(target, states[tid])):
            names[tid] = name
        name = names.get(tid) or f"{target.process.thread_name(tid)} ({tid})"
        if name.startswith("pydevd."):
            continue
        if stopper and tid == stopper.tid:
            name += " [stops the world]"
        elif tid in attached:
            name += " [attached]"
        elif shows_gil and tid == holder:
            name += " [holds the GIL]"
        elif shows_gil and tid in states and await target.waits_for_gil(tid):
            name += " [waits for the GIL]"
        listed.append({"id": tid, "name": name})
    for tid in names.keys() - states.keys() if isinstance(target.process, LiveProcess) else ():
        del names[tid]
    listed += ({"id": pid, "name": name} for pid, name in session.listed_children.items())
    return {"threads": listed}


def _absolute(session: Session, tid: int, path: str) -> str:
    """The program may have changed its folder since it read the file."""
    folders = [f"/proc/{tid}/cwd", *([session.run.config.cwd] if session.run else [])]
    candidates = [os.path.realpath(os.path.join(folder, path)) for folder in folders]
    return next(filter(os.path.exists, candidates), candidates[0])


def _describe(session: Session, tid: int, frame: Frame, key: tuple[int, int]) -> Json:
    result: Json = {
        "id": session.frames.add((tid, frame), key),
        "name": frame.name,
        "line": 0,
        "column": 0,
    }
    if frame.location and not frame.location.path.startswith("<"):
        location = frame.location
        if not os.path.isabs(location.path):
            location = type(location)(_absolute(session, tid, location.path), location.line)
        result.update(session.editor.position(location), column=session.editor.first_column)
    elif isinstance(frame, PythonFrame) and frame.kind is Kind.USER:
        result.update(source.position(session, tid, frame), column=session.editor.first_column)
    if frame.kind not in (Kind.USER, Kind.THIRD_PARTY):
        result["presentationHint"] = "subtle"
    if isinstance(frame, NativeFrame):
        result["instructionPointerReference"] = f"{frame.machine.pc:#x}"
        if frame.machine.library:
            result["moduleId"] = f"{frame.machine.library.span.start:#x}"
    return result


def _name_library(described: Json, frame: Frame, is_below_source: bool) -> None:
    """VS Code writes "Unknown Source" for a frame without one, and opens the first unfolded one that has."""
    library = frame.machine.library if isinstance(frame, NativeFrame) else None
    if library and "source" not in described:
        if is_below_source or "presentationHint" in described:
            described["source"] = {"name": library.name}
        elif not frame.name.startswith(library.name):
            described["name"] += f" in {library.name}"


async def _leaders_frames(session: Session, tid: int) -> list[tuple[int, Frame]]:
    """An OpenMP worker's stack goes on with the call that it works for."""
    found = await Inspector(session.runner, tid).leader()
    if found is None:
        return []
    leader = found[0].tid
    note = Note(f"[works for {session.thread_names.get(leader, f'thread {leader}')}]")
    return [(leader, frame) for frame in (note, *found[1])]


@requests.handles("stackTrace", Needs.STOP, "supportsDelayedStackTraceLoading")
async def stack_trace(session: Session, arguments: Arguments) -> Json:
    tid, start = arguments.need("threadId", int), arguments.count("startFrame")
    end = start + min(arguments.count("levels") or MOST_FRAMES, MOST_FRAMES)
    if tid in session.listed_children:
        return {"stackFrames": [_describe(session, tid, _RUNS_ON, (tid, 0))][start:], "totalFrames": 1}
    stack = await session.runner.stack(tid)
    frames = [(tid, frame) for frame in await stack.upto(end)]
    if stack.is_whole and teams.is_worker(stack.machine):
        frames += await _leaders_frames(session, tid)
    shown = [_describe(session, *frames[at], (tid, at)) for at in range(start, min(end, len(frames)))]
    if session.editor.traits.get("clientID") == "vscode":
        first_source = next(
            (at for at, (_, it) in enumerate(frames) if it.location and it.kind is Kind.USER), end
        )
        for at, described in enumerate(shown, start):
            _name_library(described, frames[at][1], is_below_source=at > first_source)
    return {"stackFrames": shown, "totalFrames": len(frames) + (0 if stack.is_whole else _MORE)}


@requests.handles("exceptionInfo", Needs.STOP, "supportsExceptionInfoRequest")
async def exception_info(session: Session, arguments: Arguments) -> Json:
    stop = session.runner.stop
    if not stop or not stop.exception or stop.tid != arguments.need("threadId", int):
        raise UserError("This thread has not stopped for an exception.")
    return stop.exception
