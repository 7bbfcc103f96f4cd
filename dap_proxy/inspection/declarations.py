"""Whether the line that declares a variable has run. Debug information gives it to its whole block."""

import re

from dap_proxy.inspection.operands import outermost
from dap_proxy.native.records import Value
from dap_proxy.symbols.frames import NativeFrame

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//.*|/\*.*?\*/')
# That of a lambda, or of a statement expression.
_BODY = re.compile(r"\]\s*[({]|\(\{")
_MOST_LINES = 50
_LONGEST_INSTRUCTION_RUN = 256


def _starts_line(frame: NativeFrame) -> bool:
    library, pc = frame.machine.library, frame.machine.pc
    rows = library.rows(range(pc - _LONGEST_INSTRUCTION_RUN, pc + 1)) if library else []
    is_row = frame.machine.lookup_pc == pc and len(rows) > 1 and rows[-1].address == pc
    return is_row and rows[-2].line != rows[-1].line


def is_unset(value: Value, frame: NativeFrame, source: list[str]) -> bool:
    """False wherever that is not certain. `source` is the text of the frame's file."""
    library, location = frame.machine.library, frame.location
    if (
        not (value.declared_at and library and location)
        or not 0 <= location.line - value.declared_at < _MOST_LINES
    ):
        return False
    # rustc gives a variable a scope that begins after its declaration.
    if location.path.endswith(".rs"):
        return False
    # Optimized code says where each value is valid, and runs its lines in any order.
    if library.is_optimized and value.address is None:
        return False
    lines = source[value.declared_at - 1 :][:_MOST_LINES]
    text = _COMMENT.sub(lambda match: match[1] or "", "\n".join(line.rstrip("\n") for line in lines))
    name = re.search(rf"\b{re.escape(value.name)}\b", text.partition("\n")[0])
    if name is None:
        return False
    if re.search(r"\b(for|if|while|switch|catch)\s*\(", text[: name.start()]):
        # A loop comes back to this line.
        return value.starts_block and location.line == value.declared_at
    is_first = location.line == value.declared_at and _starts_line(frame)
    rest = text[name.end() :]
    end = outermost(rest).find(";")
    statement, following = rest[:end], rest[end + 1 :].partition("\n")[0]
    if end < 0 or location.line > value.declared_at + statement.count("\n"):
        return False
    # Where the line has more than this one declaration, part of it may have run.
    is_nested = outermost(text[: name.end()]).endswith(" ") or statement.count(")") > statement.count("(")
    has_more = following.strip() or "," in outermost(statement) or _BODY.search(statement)
    return is_first or not (is_nested or has_more)
