"""The parts of a C++ expression that the debuggers get wrong, worked out before they see it.

They find no `operator[]` of a map unless the program has used it, and calling it would add the key. They find
no `operator==` of a string, since it is a template. And gdb casts a struct such as `c10::Half` by its bits.
"""

import ast
import contextlib
import math
import re
import warnings

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.native.inside.texts import quoted
from dap_proxy.native.records import FrameRef, Value

STRING = r'"(?:[^"\\]|\\.)*"'
CHANGES = re.compile(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)")
_LITERAL = re.compile(rf"{STRING}|'(?:[^'\\]|\\.)+'")
_PATH = r"(?:[A-Za-z_]\w*|\(\*\$dap_\d+\))(?:(?:\.|->|::)\w+|\[[^\[\]]*\])*"
_TEXT_TEST = re.compile(rf"(?:^|(?<=[(&|?,]))\s*({_PATH})\s*([=!]=)\s*({STRING})(?=\s*(?:$|[)&|?,]))")
_TYPE = r"(?:float|double|int|long)"
_CAST = rf"\(\s*{_TYPE}\s*\)\s*\(?|_cast<\s*{_TYPE}\s*>\s*\(|\b{_TYPE}\s*\("
_CAST_OPERAND = re.compile(rf"(?:{_CAST})\s*(\*?{_PATH})")
_ANY_OPERAND = re.compile(rf"(?<![\w.:$&])(?<!->)(?!{_TYPE}\b)({_PATH})(?![\w.\[]|\s*\()")
_LOOKUP = re.compile(r"\[|(?:\.|->)(at|count|contains)\(")
# The uses of an optional, and of a sequence's ends, whose functions a program seldom has.
_ACCESS = re.compile(r"\.(value|has_value|front|back)\(\)|->")
_STARRED = re.compile(rf"\*\s*({_PATH})(?![\w.\[(])")
# It stands for a key that is missing, and fails only if it is evaluated: `m.count(k) && m[k] > 1` is sound.
_NOTHING = "(*(char*)0)"


def masked(text: str) -> str:
    """The same text with nothing in its literals that looks like code."""
    return _LITERAL.sub(lambda match: "#" * len(match[0]), text)


def outermost(text: str) -> str:
    """The same text with nothing in its literals and its brackets."""
    depth, kept = 0, []
    for character in masked(text):
        depth -= character in ")]}"
        kept.append(" " if depth > 0 else character)
        depth += character in "([{"
    return "".join(kept)


def changes_something(text: str) -> bool:
    return bool(CHANGES.search(masked(text)))


def string_literal(text: str) -> str | None:
    """What a literal says. C++ and Python agree on the usual escapes."""
    if re.fullmatch(STRING, text := text.strip()):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            as_bytes = "".join(chr(it) if it < 128 else f"\\{it:03o}" for it in text.encode())
            return bytes(ast.literal_eval("b" + as_bytes)).decode(errors="surrogateescape")
    return None


def may_need_help(text: str) -> bool:
    """Whether a debugger might give a wrong value without an error, or change a map."""
    return bool(_LOOKUP.search(masked(text)) or _CAST_OPERAND.search(masked(text)))


async def peek(native: Debugger, place: FrameRef, text: str) -> Value | None:
    """The value of an expression, if it can be had without any effect on the program."""
    try:
        return None if changes_something(text) else await native.evaluate(place, text, False)
    except Ended:
        raise
    except UserError:
        return None


def _operand_start(code: str, end: int) -> int:
    """Where the postfix expression that ends here begins."""
    depth, at = 0, end
    while at:
        character = code[at - 1]
        if not depth and code[:at].endswith("->"):
            at -= 1
        elif not depth and character == ")" and code[at].isidentifier():
            # It closes a cast.
            break
        elif character in ")]":
            depth += 1
        elif depth and character in "([":
            depth -= 1
        elif not depth and not (character.isalnum() or character in "_.:$"):
            break
        at -= 1
    return at


def _is_cast_struct(value: Value, cast: re.Match[str]) -> bool:
    """Whether the whole operand of a cast to a number is a struct."""
    is_open = cast.string[: cast.start(1)].rstrip().endswith("(")
    following = cast.string[cast.end(1) :].lstrip()[:1]
    is_whole = following == ")" if is_open else following not in ("(", "[", ".")
    return is_whole and bool(value.layout) and value.pointer is None and not value.form


class Rewriter:
    def __init__(self, native: Debugger, place: FrameRef) -> None:
        self._native = native
        self._place = place
        # Why the expression fails, if it does, in place of what the debugger will say.
        self.complaint = ""

    async def rewritten(self, text: str) -> str:
        return await self._with_texts_compared(await self._with_floats(await self._with_items(text)))

    async def thoroughly(self, text: str) -> str:
        """For an expression that has failed, since this looks at every operand."""
        opened = await self._with_contents(text)
        return await self._with_floats(text if opened == text else await self.rewritten(opened), _ANY_OPERAND)

    async def _with_contents(self, text: str) -> str:
        at = 0
        while found := _ACCESS.search(code := masked(text), at):
            start, at = _operand_start(code, found.start()), found.end()
            if item := await self._content(text[start : found.start()], found[1] or "value"):
                item += "" if found[1] else "."
                text, at = text[:start] + item + text[at:], start + len(item)
        for found in reversed(list(_STARRED.finditer(masked(text)))):
            if item := await self._content(text[found.start(1) : found.end()], "value"):
                text = text[: found.start()] + item + text[found.end() :]
        return text

    async def _content(self, name: str, method: str) -> str | None:
        owner, is_end = await peek(self._native, self._place, name) if name else None, "value" not in method
        if not owner or owner.form != ("sequence" if is_end else "optional"):
            return None
        index = max((owner.length or 0) - 1, 0) * (method == "back")
        item = await self._native.child(owner.reference, f"[{index if is_end else 'contained value'}]")
        if method == "has_value":
            return f"({bool(item):d} == 1)"
        if item is None:
            self.complaint = f"{name} is empty."
        return item.expression if item else _NOTHING

    async def _with_items(self, text: str) -> str:
        at, rewritten = 0, None
        while opening := _LOOKUP.search(code := masked(text), at):
            start, at = _operand_start(code, opening.start()), opening.end()
            end = at + re.search(r"[)\]]|$", outermost(code[at - 1 :])[1:]).start()  # type: ignore[union-attr]
            name = text[start : opening.start()]
            name = f"*{name}" if name and opening[0].startswith("->") else name
            owner = await peek(self._native, self._place, name) if name and end < len(text) else None
            if owner and (item := await self._item(owner, text[at:end], opening[1], start == rewritten)):
                text, at, rewritten = text[:start] + item + text[end + 1 :], start + len(item), start
        return text

    async def _item(self, owner: Value, key: str, method: str | None, is_item: bool) -> str | None:
        """`is_item` says that the owner was found here too, so that lldb's compiler cannot name its type."""
        is_test = method in ("count", "contains")
        is_plain = not owner.layout or re.match(r"std::(__\w+::)?(vector|array)<", owner.layout[0])
        is_known = is_plain and not is_item
        is_multiple = bool(owner.layout and re.match(r"std::[\w:]*multi", owner.layout[0]))
        if is_multiple or not (
            owner.form == "map" or (owner.form == "sequence" and not is_known and not is_test)
        ):
            return None
        if key.strip().startswith("{"):
            raise UserError(f"The key {key} has no type. Name a variable, or use py.")
        if (literal := string_literal(key)) is not None:
            label = shown = quoted(literal)
        elif found := await peek(self._native, self._place, await self._with_items(key)):
            label, shown = f"{found.plain:d}" if isinstance(found.plain, int) else found.text, found.text
        else:
            return None
        item = await self._native.child(owner.reference, f"[{label}]")
        if is_test:
            return f"{bool(item):d}" if method == "count" else f"({bool(item):d} == 1)"
        if item is None:
            self.complaint = f"{owner.name} has no {'key' if owner.form == 'map' else 'element'} {shown}."
            return _NOTHING
        return item.expression

    async def _with_floats(self, text: str, operands: re.Pattern[str] = _CAST_OPERAND) -> str:
        for match in reversed(list(operands.finditer(masked(text)))):
            value = await peek(self._native, self._place, text[match.start(1) : match.end(1)])
            if value and value.layout and isinstance(number := value.plain, float):
                special = "0.0/0.0" if math.isnan(number) else f"{math.copysign(1, number)}/0.0"
                literal = f"((float)({repr(number) if math.isfinite(number) else special}))"
                text = text[: match.start(1)] + literal + text[match.end(1) :]
            elif value and operands is _CAST_OPERAND and _is_cast_struct(value, match):
                kind = re.findall(_TYPE, match[0])[0]
                text = f"{text[: match.start(1)]}({match[1]}).operator {kind}(){text[match.end(1) :]}"
        return text

    async def _with_texts_compared(self, text: str) -> str:
        for match in reversed(list(_TEXT_TEST.finditer(text))):
            value, literal = await peek(self._native, self._place, match[1]), string_literal(match[3])
            if value and value.pointer is None and isinstance(value.plain, str) and literal is not None:
                holds = (value.plain == literal) == (match[2] == "==")
                text = f"{text[: match.start()]}({holds:d} == 1){text[match.end() :]}"
        return text
