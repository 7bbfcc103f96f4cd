"""A native frame's variables and expressions, with Cython's under the names of the .pyx file."""

import contextlib
import json
import re

import anyio
import attrs

from dap_proxy.errors import UserError
from dap_proxy.inspection.stacks import reference
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.native.records import FrameRef, Value
from dap_proxy.process.backtrace import backtrace
from dap_proxy.symbols import cython
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

_STRING = r'"(?:[^"\\]|\\.)*"'
_NULL = re.compile(rf"({_STRING})|\b(?:nullptr|NULL)\b")
_TEXT_TEST = re.compile(
    rf"(?:^|(?<=[(&|?,]))\s*([A-Za-z_]\w*(?:(?:\.|->|::)\w+|\[\w+\])*)\s*([=!]=)\s*({_STRING})(?=\s*(?:$|[)&|?,]))"
)
_CHANGES = re.compile(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)")
CALL_SECONDS = 5
_MOST_CLOSURE_VARIABLES = 1000


async def prepare(target: Target, tid: int, frame: NativeFrame) -> FrameRef:
    """The debugger finds a frame by unwinding to it, for which it needs the libraries of all newer ones."""
    await target.native.halt([tid])
    for machine in backtrace(target.process, target.libraries, await target.native.registers(tid)):
        if machine.library:
            await target.code.load(machine.library)
        if machine.sp == frame.machine.sp:
            break
    return reference(tid, frame)


def is_cython(frame: NativeFrame) -> bool:
    return bool(frame.location and frame.location.path.endswith(cython.SUFFIXES))


async def variables(target: Target, tid: int, frame: NativeFrame, hexadecimal: bool = False) -> list[Value]:
    if frame.place is None:
        return []
    values = await target.native.locals(await prepare(target, tid, frame), hexadecimal)
    if not is_cython(frame):
        return values
    for closure in [value for value in values if value.name == cython.CLOSURE and value.reference]:
        values += await target.native.children(closure.reference, 0, _MOST_CLOSURE_VARIABLES, hexadecimal)
    return [
        attrs.evolve(value, name=value.name.removeprefix(cython.VARIABLE))
        for value in values
        if value.name.startswith(cython.VARIABLE)
    ]


async def in_c(target: Target, tid: int, frame: NativeFrame, text: str) -> str:
    if not is_cython(frame):
        return text
    return cython.to_c(
        text, {each.name: each.expression or "" for each in await variables(target, tid, frame)}
    )


def is_plain(text: str) -> bool:
    """Whether the debugger can test a condition alone, and the test be repeated."""
    return not (_CHANGES.search(text) or re.search(r'\w\s*\(|"', text))


def without_null(text: str) -> str:
    """gdb knows neither name."""
    return _NULL.sub(lambda match: match[1] or "0", text)


async def _with_texts_compared(native: Debugger, place: FrameRef, text: str) -> str:
    """A debugger finds no `operator==` for a std::string and a literal, since it is a template."""
    for match in reversed(list(_TEXT_TEST.finditer(text))):
        with contextlib.suppress(UserError, ValueError):
            value = await native.evaluate(place, match[1], False)
            if value.pointer is None and isinstance(value.plain, str):
                holds = (value.plain == json.loads(match[3])) == (match[2] == "==")
                text = f"{text[: match.start()]}({holds:d} == 1){text[match.end() :]}"
    return text


async def evaluate(
    target: Target, tid: int, frame: NativeFrame, text: str, may_call: bool = True, hexadecimal: bool = False
) -> Value:
    native, place, text = (
        target.native,
        await prepare(target, tid, frame),
        await in_c(target, tid, frame, text),
    )
    text = await _with_texts_compared(native, place, without_null(text))
    try:
        # A try that fails at a call has already evaluated what comes before it.
        if not (may_call and _CHANGES.search(text)):
            return await native.evaluate(place, text, False, hexadecimal)
    except Ended:
        raise
    except UserError as error:
        if not may_call:
            raise
        for word in set(re.findall(r"[A-Za-z_]\w{2,}", text)).intersection(re.findall(r"\w+", str(error))):
            await target.code.load_name(word)
    # The name may be in a library not read yet, and a call lifts all breakpoints while it runs.
    await native.halt()
    words = set(re.findall(r"[A-Za-z_]\w*", text))
    for library in list(target.libraries):
        is_runtime = kind_of(library) in (Kind.SYSTEM, Kind.INTERPRETER)
        if (
            target.code.has_user_code(library)
            or library.name.startswith("libc++")
            or (is_runtime and any(map(library.exported, {"malloc", "__cxa_throw", *words})))
        ):
            await target.code.load(library)

    async def end_in_time() -> None:
        await anyio.sleep(CALL_SECONDS)
        native.interrupt_evaluation()

    outcome: Value | UserError
    async with target.without_trap(), anyio.create_task_group() as tasks:
        tasks.start_soon(end_in_time)
        try:
            outcome = await native.evaluate(place, text, True, hexadecimal)
        except UserError as error:
            outcome = error
        tasks.cancel_scope.cancel()
    if isinstance(outcome, UserError):
        raise outcome
    return outcome
