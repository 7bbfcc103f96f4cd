"""A native frame's variables and expressions, with Cython's under the names of the .pyx file."""

import contextlib
import itertools
import re
from collections.abc import Awaitable, Callable, Sequence

import attrs

from dap_proxy.errors import UserError
from dap_proxy.inspection import assignment, operands
from dap_proxy.inspection.stacks import reference
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.native.records import FrameRef, Value
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.symbols import cython, fortran
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.interruption import interruptibly
from dap_proxy.target.safety import hazard
from dap_proxy.target.target import Target

_NULL = re.compile(rf"({operands.STRING})|\b(?:nullptr|NULL)\b")
# What follows it must be able to start Python, so `py * 2` and `py = 1` stay C++.
_PREFIX = re.compile(r"\s*py\s+(?![\s=*/%<>&|^?.,!]|[-+][-+=\s])")
_NO_CODE = re.compile(r"may be inlined|Could not find operator|Invalid data type for function")
_NO_CODE_REMEDY = (
    "The program has no code for that call. Read a member instead, or ask Python, as in py matrix[0, 1]."
)
_MOST_COUNT = 1 << 40
CALL_SECONDS = 5
_LARGE_CODE_BYTES = 16 << 20
_MOST_CLOSURE_VARIABLES = 1000


def _is_costly(target: Target, library: Library) -> bool:
    """Whether its symbols take seconds to read, and describe no variable."""
    is_large = sum(map(len, library.code)) > _LARGE_CODE_BYTES
    return is_large and not library.lines.size and library not in target.code.loaded


async def prepare(target: Target, tid: int, frame: NativeFrame) -> FrameRef:
    """The debugger finds a frame by unwinding to it, for which it needs the libraries of all newer ones."""
    if not target.native.knows_fortran and frame.place and frame.place.file.endswith(fortran.SUFFIXES):
        raise UserError(f'{target.native.name} cannot read Fortran\'s variables. Use gdb: "MIMode": "gdb".')
    await target.threads.halt([tid])
    chain = []
    for machine in backtrace(target.process, target.libraries, await target.native.registers(tid)):
        chain.append(machine)
        if machine.position == frame.machine.position:
            break
    costly = {it.library for it in chain if it.library and _is_costly(target, it.library)}
    steps = [
        (it.registers, caller.registers) for it, caller in itertools.pairwise(chain) if it.library in costly
    ]
    is_passed = bool(costly) and await target.native.pass_over(steps)
    for machine in chain:
        if machine.library and not (is_passed and machine.library in costly):
            await target.code.load(machine.library)
    return reference(tid, frame)


def is_cython(frame: NativeFrame) -> bool:
    return bool(frame.location and frame.place and cython.is_source(frame.location.path, frame.place.file))


async def variables(
    target: Target, tid: int, frame: NativeFrame, hexadecimal: bool = False, only: Sequence[str] | None = None
) -> list[Value]:
    if frame.place is None:
        return []
    place = await prepare(target, tid, frame)
    if not is_cython(frame):
        return await target.native.locals(place, hexadecimal, only)
    wanted = None if only is None else [cython.CLOSURE, *(cython.VARIABLE + name for name in only)]
    values = await target.native.locals(place, hexadecimal, wanted)
    for closure in [value for value in values if value.name == cython.CLOSURE and value.reference]:
        values += await target.native.children(closure.reference, 0, _MOST_CLOSURE_VARIABLES, hexadecimal)
    return [
        attrs.evolve(value, name=value.name.removeprefix(cython.VARIABLE), declared_at=0)
        for value in values
        if value.name.startswith(cython.VARIABLE) and (wanted is None or value.name in wanted)
    ]


async def in_c(target: Target, tid: int, frame: NativeFrame, text: str) -> str:
    if not is_cython(frame):
        # A function that Numba has compiled is written in Python too.
        return cython.to_c(text, {}) if frame.location and frame.location.path.endswith(".py") else text
    return cython.to_c(
        text, {each.name: each.expression or "" for each in await variables(target, tid, frame)}
    )


def after_prefix(text: str) -> str | None:
    """The Python in `py EXPRESSION`."""
    found = _PREFIX.match(text)
    return text[found.end() :] if found else None


def is_plain(text: str) -> bool:
    """Whether the debugger can test a condition alone, and the test be repeated."""
    return after_prefix(text) is None and not (operands.CHANGES.search(text) or re.search(r'\w\s*\(|"', text))


async def needs_help(target: Target, tid: int, frame: NativeFrame, text: str) -> bool:
    """Whether a condition has a part that the debugger would get wrong by itself."""
    if frame.place is None or is_cython(frame):
        return False
    rewriter = operands.Rewriter(target.native, await prepare(target, tid, frame))
    return await rewriter.thoroughly(await rewriter.rewritten(without_null(text))) != without_null(text)


def truth(value: Value) -> bool:
    if value.pointer is None and not isinstance(value.plain, int | float):
        raise UserError(
            f"It gives {value.text[:80]}, which is no number or pointer. Test a member, or compare it."
        )
    return bool(value.plain if value.pointer is None else value.pointer)


def without_null(text: str) -> str:
    """gdb knows neither name."""
    return _NULL.sub(lambda match: match[1] or "0", text)


async def _count(native: Debugger, place: FrameRef, text: str) -> tuple[str, int | None]:
    """Takes Visual Studio's `pointer,10` and gdb's `*pointer@10` apart, into a pointer and a count."""
    outer = operands.outermost(text)
    # A comma may also stand between the arguments of a template.
    found = re.search(r"([,@])[^,@>]*(->[^,@>]*)*$", outer)
    if not found or operands.CHANGES.search(outer):
        return text, None
    first, size = text[: found.start()].strip(), text[found.start() + 1 :].strip()
    # Visual Studio writes an expression in brackets.
    size = size[1:-1] if found[1] == "," and size.startswith("[") else size
    count = await operands.peek(native, place, size) if size else None
    if not count or type(count.plain) is not int or not 0 <= count.plain <= _MOST_COUNT:
        raise UserError(f"After {found[1]} comes the number of elements, as in pointer,10 or *pointer@count.")
    return first if found[1] == "," else f"&({first})", count.plain


async def _assigned(target: Target, frame: FrameRef, place: Value, text: str, operator: str = "") -> bool:
    """Makes an assignment, unless it is one for the debugger."""
    write = await assignment.plan(target.native, frame, place, text, operator)
    if write is None:
        return False
    target.must_be_live()
    if write.setter is None:
        await target.native.write_memory(write.address, write.data)
        return True
    await target.threads.halt()
    if reason := await hazard(target, frame.tid):
        raise UserError(
            f"Setting a string runs code in the program, and {reason.value}. Step, and try again."
        )
    setter = target.calls.function(write.setter)
    await target.calls.call(frame.tid, setter(write.address, write.data, len(write.data)))
    return True


async def evaluate(
    target: Target,
    tid: int,
    frame: NativeFrame,
    text: str,
    may_call: bool = True,
    hexadecimal: bool = False,
    is_whole: bool = False,
) -> Value:
    native, place = target.native, await prepare(target, tid, frame)
    if frame.machine.library and re.search(r"::|\w\s*\(", text):
        # `prepare` may have left it unread, and the text may name one of its functions.
        await target.code.load(frame.machine.library)
    rewriter = operands.Rewriter(native, place)
    given, count = await _count(native, place, without_null(await in_c(target, tid, frame, text)))
    code = await rewriter.rewritten(given)
    sides = assignment.split(code) if may_call else None
    left = sides and await operands.peek(native, place, sides[0])
    if sides and left and await _assigned(target, place, left, sides[2], sides[1]):
        code = sides[0]

    async def attempt(may_call: bool) -> Value:
        value = await native.evaluate(place, code, may_call, hexadecimal, is_whole, count)
        if rewriter.complaint and value.text.startswith("<Cannot access"):
            raise UserError(rewriter.complaint)
        if code == given and count is None:
            return value
        # gdb's form gives a plain array, as it does in gdb.
        is_counted = value.is_counted and "@" not in operands.outermost(text)
        path = text if count is not None else f"({text})"
        return attrs.evolve(value, name=text, expression=path, is_counted=is_counted)

    if not operands.changes_something(code):
        try:
            return await attempt(False)
        except Ended:
            raise
        except UserError:
            if rewriter.complaint:
                raise UserError(rewriter.complaint) from None
            code = await rewriter.thoroughly(code)
    elif rewriter.complaint:
        raise UserError(rewriter.complaint)
    try:
        return await _with_calls(target, code, attempt, may_call)
    except Ended:
        raise
    except UserError as error:
        if rewriter.complaint:
            raise UserError(rewriter.complaint) from None
        if _NO_CODE.search(str(error)):
            raise UserError(f"{str(error).removesuffix('.')}. {_NO_CODE_REMEDY}") from None
        raise


async def assign(
    target: Target, tid: int, frame: NativeFrame | FrameRef, owner: int, name: str, text: str
) -> Value:
    """Sets a child of the value with the reference `owner`, or with 0 a variable of the frame."""
    native = target.native
    if isinstance(frame, NativeFrame) and is_cython(frame) and not owner:
        return await evaluate(target, tid, frame, f"{name} = {text}")
    place = frame if isinstance(frame, FrameRef) else await prepare(target, tid, frame)
    text = without_null(text if isinstance(frame, FrameRef) else await in_c(target, tid, frame, text))
    text = await operands.Rewriter(native, place).rewritten(text)

    async def current() -> Value | None:
        found = [await native.child(owner, name)] if owner else await native.locals(place, only=[name])
        return attrs.evolve(found[0], expression=None) if found and found[0] else None

    if (old := await current()) and await _assigned(target, place, old, text):
        return await current() or old
    return await native.assign(place, owner, name, text)


async def _with_calls(
    target: Target, text: str, attempt: Callable[[bool], Awaitable[Value]], may_call: bool
) -> Value:
    try:
        # A try that fails at a call has already evaluated what comes before it.
        if not (may_call and operands.changes_something(text)):
            return await attempt(False)
    except Ended:
        raise
    except UserError as error:
        if not may_call:
            raise
        for word in set(re.findall(r"[A-Za-z_]\w{2,}", text)).intersection(re.findall(r"\w+", str(error))):
            await target.code.load_name(word)
    # The name may be in a library not read yet, and a call lifts all breakpoints while it runs.
    await target.threads.halt()
    words = set(re.findall(r"[A-Za-z_]\w*", text))
    for library in list(target.libraries):
        is_runtime = kind_of(library) in (Kind.SYSTEM, Kind.INTERPRETER)
        if (
            target.code.has_user_code(library)
            or library.name.startswith("libc++")
            or (is_runtime and any(map(library.exported, {"malloc", "__cxa_throw", *words})))
        ):
            await target.code.load(library)
    await target.code.load_for_calls()

    async with target.traps.suspended() if target.is_live else contextlib.nullcontext():
        return await interruptibly(target, attempt(True), CALL_SECONDS)
