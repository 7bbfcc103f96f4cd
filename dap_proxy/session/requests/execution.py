"""Continue, pause, the steps and jumps."""

from collections import Counter

from dap_proxy.control import jumps
from dap_proxy.control.runner import Order
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.session import Family, Needs, Session
from dap_proxy.stepping import places, targets
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.target.events import StepKind

requests = Family()

_SECONDS = 5


def _step(session: Session, arguments: Arguments, kind: StepKind) -> None:
    by_instruction = arguments.get("granularity", str, "") == "instruction"
    session.runner.order(Order(kind, arguments.need("threadId", int), by_instruction))
    session.leave_stop()


@requests.handles("continue", Needs.PROGRAM, urgent=True)
async def resume(session: Session, arguments: Arguments) -> Json:
    if session.runner.stop:
        session.runner.order(Order())
        session.leave_stop()
    return {"allThreadsContinued": True}


@requests.handles("next", Needs.STOP, "supportsSteppingGranularity", urgent=True)
async def step_over(session: Session, arguments: Arguments) -> None:
    _step(session, arguments, StepKind.OVER)


@requests.handles("stepIn", Needs.STOP, urgent=True)
async def step_in(session: Session, arguments: Arguments) -> None:
    if not (number := arguments.get("targetId", int, 0)):
        return _step(session, arguments, StepKind.IN)
    tid, call = session.calls[number]
    if tid != arguments.need("threadId", int):
        raise UserError(f"That call is one of thread {tid}. Step that thread.")
    session.runner.order(Order(StepKind.IN, tid, call=call))
    session.leave_stop()


async def _calls(session: Session, tid: int, frame: Frame) -> list[targets.Call]:
    """A step starts in a thread's newest frame, so an older one offers none."""
    runner = session.runner
    runner.target.must_be_live()
    top = (await (await runner.stack(tid)).upto(1))[0]
    is_steppable = tid in runner.agent.parked or places.is_stoppable(runner.target.code, top)
    if isinstance(frame, PythonFrame) and isinstance(top, PythonFrame) and is_steppable:
        is_top = frame.raw and frame.key == top.key
        found = await runner.ask_python("calls", {"frame": frame.key}, tid, _SECONDS) if is_top else []
        return [targets.Call(**each) for each in found]
    if isinstance(frame, NativeFrame) and isinstance(top, NativeFrame) and is_steppable:
        is_top = (frame.machine.position, frame.depth) == (top.machine.position, top.depth)
        return await targets.native_calls(runner.target, frame) if is_top else []
    return []


@requests.handles("stepInTargets", Needs.STOP, "supportsStepInTargetsRequest")
async def step_in_targets(session: Session, arguments: Arguments) -> Json:
    tid, frame = session.frames[arguments.need("frameId", int)]
    seen, listed = Counter[str](), []
    for call in await _calls(session, tid, frame):
        seen[call.name] += 1
        label = call.name + (f" (call {seen[call.name]})" if seen[call.name] > 1 else "")
        listed.append({"id": session.calls.add((tid, call)), "label": label})
    return {"targets": listed}


@requests.handles("stepOut", Needs.STOP, urgent=True)
async def step_out(session: Session, arguments: Arguments) -> None:
    _step(session, arguments, StepKind.OUT)


@requests.handles("pause", Needs.PROGRAM, urgent=True)
async def pause(session: Session, arguments: Arguments) -> None:
    """With no thread named, the children that have no session are paused too."""
    assert session.run
    tid = arguments.get("threadId", int, 0)
    session.run.children.pause(tid)
    if tid not in session.listed_children:
        session.pausing.pause(session.runner, tid)


@requests.handles("gotoTargets", Needs.STOP, "supportsGotoTargetsRequest")
async def goto_targets(session: Session, arguments: Arguments) -> Json:
    editor = session.editor
    path, shift = editor.our_path(arguments.child("source").need("path", str)), 1 - editor.first_line
    found = await jumps.find(session.runner, Location(path, arguments.need("line", int) + shift))
    label = f"{found.frame.name}, line {found.line}"
    return {"targets": [{"id": session.destinations.add(found), "label": label, "line": found.line - shift}]}


@requests.handles("goto", Needs.STOP)
async def goto(session: Session, arguments: Arguments) -> None:
    runner, destination = session.runner, session.destinations[arguments.need("targetId", int)]
    if runner.stop and runner.stop.tid != arguments.need("threadId", int):
        raise UserError("Only the thread that has stopped can jump. Step this one first.")
    runner.order(Order(jumped=await jumps.jump(runner, destination)))
    session.leave_stop()
