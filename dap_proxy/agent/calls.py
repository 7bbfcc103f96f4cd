"""The calls that a frame has yet to make on its line, read from its bytecode, for Step Into Target."""

from __future__ import annotations

import dis

from .templates import is_rendering

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .connection import Json

# On 3.10 these have nothing on the stack but the function and its arguments. The others also have a `self`.
_PLAIN_CALLS = ("CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX")
_CALLS = (*_PLAIN_CALLS, "CALL_METHOD", "CALL", "CALL_KW")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_NAMES = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT")
_NEW_FUNCTIONS = ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE")
_BOOKKEEPING = ("PUSH_NULL", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "POP_TOP", "RESUME")
# pytest rewrites an assertion to keep each part in a variable with this prefix.
_PYTEST = "@py"


class _Listing:
    """A function's instructions, each with the depth of the stack after it."""

    def __init__(self, code: CodeType) -> None:
        self.instructions: list[dis.Instruction] = []
        self._depths: list[int] = []
        depth, after_jump = 0, dict[int, int]()
        everything = list(dis.get_instructions(code))
        self.following = {one.offset: it.offset for one, it in zip(everything, everything[1:], strict=False)}  # noqa: RUF007
        for each in everything:
            depth = after_jump.get(each.offset, depth)
            is_jump = each.opcode in dis.hasjrel or each.opcode in dis.hasjabs
            if is_jump:
                after_jump[each.argval] = depth + dis.stack_effect(each.opcode, each.arg, jump=True)
            depth += dis.stack_effect(each.opcode, each.arg, jump=False)
            if not is_jump and each.opname not in _BOOKKEEPING:
                self.instructions.append(each)
                self._depths.append(depth)
        self._has_self = "CALL" in dis.opmap

    def callee(self, call: int) -> int:
        """The last instruction of the expression that is called. Those of the arguments lie deeper."""
        has_self = self._has_self or self.instructions[call].opname not in _PLAIN_CALLS
        depth = self._depths[call]
        last, first = (self._last_within(call, most) for most in (depth + has_self, depth))
        # The compiler passes a generator expression its iterable in the place of a `self`.
        is_generated = self._depths[first] == depth and self.instructions[first].opname in _NEW_FUNCTIONS
        return first if is_generated else last

    def _last_within(self, before: int, depth: int) -> int:
        return next((at for at in reversed(range(before)) if self._depths[at] <= depth), 0)

    def name(self, at: int) -> str:
        """Of the expression that ends there. Empty for what the compiler calls by itself."""
        each = self.instructions[at]
        if each.opname in _ATTRIBUTES:
            owner = "super()" if each.opname == "LOAD_SUPER_ATTR" else self.name(at - 1)
            return f"{owner or '...'}.{each.argval}"
        if each.opname in _CALLS:
            return f"{self.name(self.callee(at)) or '...'}()"
        if each.opname == "BINARY_SUBSCR" or each.argrepr == "[]":
            return "...[]"
        if not any(kind in each.opname for kind in _NAMES):
            return ""
        # Newer versions join two accesses to variables in one instruction.
        name: str = each.argval[-1] if isinstance(each.argval, tuple) else each.argval
        if name.startswith(_PYTEST) and (store := self._last_store(name, at)) is not None:
            is_joined = store == at and each.argval == (name, name)
            return self.name(store - 1) if store < at or is_joined else name
        return name

    def _last_store(self, name: str, before: int) -> int | None:
        for at in reversed(range(before + 1)):
            each = self.instructions[at]
            stored = each.argval[0] if isinstance(each.argval, tuple) and each.argval else each.argval
            if each.opname.startswith("STORE_") and stored == name:
                return at
        return None


def calls_ahead(frame: FrameType) -> list[Json]:
    """In the order in which they run. `start` is a call's offset, and `stop` that of the next instruction."""
    if is_rendering(frame):
        return []
    listing = _Listing(frame.f_code)
    instructions, now = listing.instructions, frame.f_lasti
    lines = {at: line for start, stop, line in frame.f_code.co_lines() for at in range(start, stop)}
    calls = {at: listing.callee(at) for at, it in enumerate(instructions) if it.opname in _CALLS}
    # A call that begins on this line takes its arguments along, whichever lines they are on.
    ends, reach = {callee: at for at, callee in calls.items()}, -1
    found = []
    for at, each in enumerate(instructions):
        if each.offset < now:
            continue
        if lines.get(each.offset) in (frame.f_lineno, None):
            reach = max(reach, ends.get(at, at))
        elif at > reach:
            break
        name = listing.name(calls[at]) if at in calls and each.offset > now else ""
        if name and not name.startswith((_PYTEST, "AssertionError")):
            found.append({"name": name, "start": each.offset, "stop": listing.following[each.offset]})
    return found
