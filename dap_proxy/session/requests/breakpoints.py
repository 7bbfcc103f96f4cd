"""Breakpoints of every kind, and exception filters."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import anyio

from dap_proxy.breakpoints.table import NAN_FILTER, Breakpoint, BreakpointKind, BreakpointSpec
from dap_proxy.control.runner import Phase
from dap_proxy.errors import UserError
from dap_proxy.exceptions.crashes import HANDLED_SIGNALS
from dap_proxy.native.debugger import Ended
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.requests.variables import find_variable
from dap_proxy.session.session import Family, Needs, Session

requests = Family()

# After this a reply says "pending", and an event follows once Python runs again.
_GIL_SECONDS = 1
_DEBUG_REGISTERS = 4
_WATCH_LIMIT = f"The processor watches {_DEBUG_REGISTERS} aligned pieces of up to 8 bytes"
_EMPTY_PARAMETERS = re.compile(r"(?<!operator)\(\)$")
_ACCESSES = ("write", "readWrite")
_FILTERS: list[Json] = [
    {"filter": "raised", "label": "Python: Raised Exceptions"},
    {"filter": "uncaught", "label": "Python: Uncaught Exceptions", "default": True},
    {"filter": "userUnhandled", "label": "Python: User Uncaught Exceptions"},
    {
        "filter": "cpp_throw",
        "label": "C++: Thrown Exceptions",
        "supportsCondition": True,
        "conditionDescription": "Types to stop for, or their bases: std::out_of_range, c10::Error",
    },
    {"filter": "rust_panic", "label": "Rust: Panics"},
    {
        "filter": HANDLED_SIGNALS,
        "label": "Native: Handled Signals",
        "description": "SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT and SIGTRAP, before the program's handler",
    },
    {
        "filter": NAN_FILTER,
        "label": "First NaN",
        "description": "Where PyTorch, NumPy or your native code makes a NaN from inputs that had none",
    },
]


async def _apply(session: Session) -> None:
    run = session.run
    if run is None or run.config["noDebug"]:
        return
    await run.started.wait()
    if run.runner and not run.ended.is_set():
        try:
            async with run.lock.held():
                runner = run.runner
                runner.target.native.check()
                await runner.update_breakpoints()
        except Ended:
            return
        finally:
            # Only now do the children find the addresses in the cache, and so need no debugger for them.
            run.children.note_change()
        with anyio.move_on_after(_GIL_SECONDS):
            await runner.target.changed.until(
                lambda: runner.phase is not Phase.RUNNING or not runner.agent.is_behind
            )
            await run.children.caught_up()


async def _replace(
    session: Session, kind: BreakpointKind, path: str, specs: Sequence[BreakpointSpec]
) -> Json:
    known = set(session.breakpoint_table)
    group: list[Breakpoint] = session.breakpoint_table.replace(kind, path, specs)
    fresh = set(group) - known
    session.unannounced |= fresh
    try:
        await _apply(session)
    finally:
        session.unannounced -= fresh
        session.breakpoints_settled.notify()
    return {"breakpoints": [session.describe(breakpoint) for breakpoint in group]}


def _options(item: Arguments) -> dict[str, Any]:
    return {
        "condition": item.get("condition", str, "").strip(),
        "hit_condition": item.get("hitCondition", str, ""),
        "log_message": item.get("logMessage", str, ""),
    }


@requests.handles(
    "setBreakpoints",
    Needs.NOTHING,
    "supportsConditionalBreakpoints",
    "supportsHitConditionalBreakpoints",
    "supportsLogPoints",
)
async def set_breakpoints(session: Session, arguments: Arguments) -> Json:
    path = session.editor.our_path(arguments.child("source").need("path", str))
    if "\0" in path:
        raise UserError('"source.path" holds a NUL character, which no path can.')
    shift = 1 - session.editor.first_line
    older_form = Arguments({"lines": [{"line": line} for line in arguments.get("lines", list, [])]})
    items = arguments.each("breakpoints") if "breakpoints" in arguments.data else older_form.each("lines")
    specs = [
        BreakpointSpec(BreakpointKind.LINE, path, item.need("line", int) + shift, **_options(item))
        for item in items
    ]
    return await _replace(session, BreakpointKind.LINE, path, specs)


@requests.handles("setFunctionBreakpoints", Needs.NOTHING, "supportsFunctionBreakpoints")
async def set_function_breakpoints(session: Session, arguments: Arguments) -> Json:
    specs = [
        BreakpointSpec(
            BreakpointKind.FUNCTION,
            _EMPTY_PARAMETERS.sub("", item.need("name", str).strip()),
            **_options(item),
        )
        for item in arguments.each("breakpoints")
    ]
    return await _replace(session, BreakpointKind.FUNCTION, "", specs)


@requests.handles("setInstructionBreakpoints", Needs.NOTHING, "supportsInstructionBreakpoints")
async def set_instruction_breakpoints(session: Session, arguments: Arguments) -> Json:
    specs = [
        BreakpointSpec(BreakpointKind.INSTRUCTION, "", item.address("instructionReference"), **_options(item))
        for item in arguments.each("breakpoints")
    ]
    return await _replace(session, BreakpointKind.INSTRUCTION, "", specs)


def _registers_for(address: int, size: int) -> int:
    """Each debug register covers 1, 2, 4 or 8 aligned bytes. Counting ends once there are too many."""
    count = 0
    while size and count <= _DEBUG_REGISTERS:
        piece = next(piece for piece in (8, 4, 2, 1) if piece <= size and not address % piece)
        address, size, count = address + piece, size - piece, count + 1
    return count


@requests.handles("dataBreakpointInfo", Needs.STOP, "supportsDataBreakpoints", "supportsDataBreakpointBytes")
async def data_breakpoint_info(session: Session, arguments: Arguments) -> Json:
    name = arguments.need("name", str)
    if not isinstance(session.runner.target.process, LiveProcess):
        return {"dataId": None, "description": "Nothing changes in a core file."}
    if arguments.get("asAddress", bool, False):
        storage: range | None = range(
            arguments.address("name"), arguments.address("name") + (arguments.count("bytes") or 1)
        )
    else:
        storage = (await find_variable(session, arguments, name)).storage
        storage = storage and range(storage.start, storage.start + (arguments.count("bytes") or len(storage)))
    if not storage:
        return {"dataId": None, "description": "Only a native variable that is in memory can be watched."}
    if _registers_for(storage.start, storage.stop - storage.start) > _DEBUG_REGISTERS:
        return {"dataId": None, "description": f"{_WATCH_LIMIT}. Choose a member or an element."}
    return {
        "dataId": f"{storage.start:#x}/{len(storage)}",
        "description": f"{name} ({len(storage)} bytes)",
        "accessTypes": _ACCESSES,
        "canPersist": False,
    }


def _data_spec(item: Arguments) -> BreakpointSpec:
    access = item.get("accessType", str, "write")
    place = re.fullmatch(r"(0x[0-9a-f]{1,16})/([1-9][0-9]{0,3})", item.need("dataId", str))
    if not place:
        raise UserError('"dataId" must be one that dataBreakpointInfo has given.')
    if access not in _ACCESSES:
        raise UserError(f'"accessType" must be {" or ".join(_ACCESSES)}: reads alone cannot be watched.')
    return BreakpointSpec(BreakpointKind.DATA, access, int(place[1], 16), int(place[2]), **_options(item))


@requests.handles("setDataBreakpoints")
async def set_data_breakpoints(session: Session, arguments: Arguments) -> Json:
    """gdb accepts more than the processor can watch, and then fails to resume. So they are counted here."""
    specs = [_data_spec(item) for item in arguments.each("breakpoints")]
    used = itertools.accumulate(_registers_for(spec.number, spec.size) for spec in specs)
    fitting = sum(count <= _DEBUG_REGISTERS for count in used)
    accepted = (await _replace(session, BreakpointKind.DATA, "", specs[:fitting]))["breakpoints"]
    refused = {"verified": False, "message": f"{_WATCH_LIMIT}. Remove another data breakpoint."}
    return {"breakpoints": accepted + [refused] * (len(specs) - fitting)}


@requests.handles(
    "setExceptionBreakpoints",
    Needs.NOTHING,
    "supportsExceptionFilterOptions",
    exceptionBreakpointFilters=_FILTERS,
)
async def set_exception_breakpoints(session: Session, arguments: Arguments) -> Json:
    wanted = [(str(name), "") for name in arguments.get("filters", list, [])]
    wanted += [
        (item.need("filterId", str), item.get("condition", str, ""))
        for item in arguments.each("filterOptions")
    ]
    known = [each["filter"] for each in _FILTERS]
    conditions = {name: [it for other, it in wanted if other == name] for name, _ in wanted if name in known}
    session.breakpoint_table.filters = {
        name: ", ".join(each) if all(each) else "" for name, each in conditions.items()
    }
    await _apply(session)
    unknown = {"verified": False, "message": f"The exception filters are {', '.join(known)}."}
    return {"breakpoints": [{"verified": True} if name in known else unknown for name, _ in wanted]}
