"""Continue, pause and the steps."""

from dap_proxy.control.runner import Order
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.session import Family, Needs, Session
from dap_proxy.target.events import StepKind

requests = Family()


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
    _step(session, arguments, StepKind.IN)


@requests.handles("stepOut", Needs.STOP, urgent=True)
async def step_out(session: Session, arguments: Arguments) -> None:
    _step(session, arguments, StepKind.OUT)


@requests.handles("pause", Needs.PROGRAM, urgent=True)
async def pause(session: Session, arguments: Arguments) -> None:
    session.runner.pause(arguments.get("threadId", int, 0))
