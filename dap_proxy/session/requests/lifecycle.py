"""Starting and ending."""

import anyio

from dap_proxy.agent_client.listener import ask_session
from dap_proxy.breakpoints.table import BreakpointKind, Status
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.session import relay
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.keys import ATTACH, LAUNCH
from dap_proxy.session.run import Run
from dap_proxy.session.session import Family, Needs, Session

requests = Family()
# Longer than the launching session takes to unwind and kill the program.
_CHILD_END_SECONDS = 6


@requests.handles("initialize", Needs.NOTHING, "supportsCancelRequest")
async def initialize(session: Session, arguments: Arguments) -> Json:
    session.editor.traits = arguments.data
    return session.capabilities


async def _start(session: Session, config: Config) -> None:
    editor = session.editor
    if session.run and not session.run.ended.is_set():
        raise UserError("This session already has a program. Send restart, or start another session.")
    if config.request == ATTACH and config["connect"] and not config["coreDumpPath"]:
        peer = await relay.connect(config, editor)
        if isinstance(peer, relay.Relay):
            session.relay = peer
            return
        config.debugpy = peer
    editor.path_mappings = config.path_mappings()
    if PARENT not in config.given:
        config.translate_paths(editor.our_path)
    for warning in config.warnings:
        editor.say(warning, category="important")
    session.leave_stop()
    session.thread_names.clear()

    def on_button(button: str) -> None:
        session.tasks.start_soon(_on_childs_button, session, button)

    session.run = run = Run(
        editor, config, session.breakpoint_table, session.configured, session.show_stop, on_button
    )
    session.tasks.start_soon(run.serve)
    if config.maps_folder_of_process:
        await run.started.wait()
        editor.path_mappings = config.path_mappings(run.pid)
    if not session.configured.is_set():
        editor.event("initialized")
    await run.started.wait()
    if run.ended.is_set() and run.error and not run.has_started:
        raise run.error
    session.tasks.start_soon(session.thread_events.watch, run)


async def _on_childs_button(session: Session, button: str) -> None:
    """An editor that stops all its sessions at once does not mean a second Stop."""
    if session.run and session.run.is_unwinding:
        return
    try:
        await (restart if button == "restart" else terminate)(session, Arguments({}))
    except UserError as error:
        session.editor.say(f"{error}\n", category="important")


async def _hand_to_launcher(session: Session, button: str) -> bool:
    """The editor focuses a child whenever that stops, but its buttons are meant for the whole program.

    True once the session that has launched the program has ended this child with it.
    """
    run = session.run
    if run is None or run.ended.is_set() or PARENT not in run.config.given:
        return False
    if not await ask_session(str(run.config.given[PARENT]).split(" ")[-1], {"button": button}):
        return False
    with anyio.move_on_after(_CHILD_END_SECONDS):
        await run.ended.wait()
    await run.end(kill=True)
    return True


@requests.handles("launch")
async def launch(session: Session, arguments: Arguments) -> None:
    await _start(session, Config(LAUNCH, arguments.data))


@requests.handles("attach")
async def attach(session: Session, arguments: Arguments) -> None:
    await _start(session, Config(ATTACH, arguments.data))


@requests.handles("configurationDone", Needs.NOTHING, "supportsConfigurationDoneRequest")
async def configuration_done(session: Session, arguments: Arguments) -> None:
    await session.breakpoints_settled.until(lambda: not session.unannounced)
    session.configured.set()


@requests.handles("restart", Needs.NOTHING, "supportsRestartRequest", urgent=True)
async def restart(session: Session, arguments: Arguments) -> None:
    if not await _hand_to_launcher(session, "restart"):
        async with session.restarting:
            await _restart(session, arguments)


async def _restart(session: Session, arguments: Arguments) -> None:
    if session.run is None:
        raise UserError("There is nothing to restart. Send launch or attach first.")
    config, newer = session.run.config, arguments.child("arguments").data
    if PARENT in config.given:
        raise UserError(
            "This child's parent was not launched by a session that is still open. Start it again yourself."
        )
    config = Config(config.request, newer) if newer else config
    await session.run.terminate(quietly=True)
    if session.is_ending:
        return
    # An address means nothing in the new process.
    for breakpoint in [
        each
        for each in session.breakpoint_table
        if each.spec.kind in (BreakpointKind.DATA, BreakpointKind.INSTRUCTION)
    ]:
        session.breakpoint_table.replace(breakpoint.spec.kind, "", [])
        session.editor.event("breakpoint", {"reason": "removed", "breakpoint": session.describe(breakpoint)})
    for breakpoint in session.breakpoint_table:
        breakpoint.hits = 0
        session.breakpoint_table.update(breakpoint, Status.pending())
    session.editor.event("continued", {"threadId": session.run.pid, "allThreadsContinued": True})
    try:
        await _start(session, config)
    except UserError:
        session.editor.event("terminated")
        raise


@requests.handles("terminate", Needs.NOTHING, "supportsTerminateRequest", urgent=True)
async def terminate(session: Session, arguments: Arguments) -> None:
    session.is_ending = session.restarting.locked()
    if session.run and not await _hand_to_launcher(session, "terminate"):
        await session.run.terminate()


@requests.handles("disconnect", Needs.NOTHING, "supportTerminateDebuggee", urgent=True)
async def disconnect(session: Session, arguments: Arguments) -> None:
    is_stated = arguments.data.get("terminateDebuggee") is not None
    kill = arguments.get("terminateDebuggee", bool, False) if is_stated else None
    session.is_ending = True
    if session.run and not (kill and await _hand_to_launcher(session, "terminate")):
        await session.run.end(kill)
