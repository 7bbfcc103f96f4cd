"""The assignments that the debuggers get wrong or cannot do: pointers to numbers, halves and strings."""

import re

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.inspection import operands
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.inside import halves
from dap_proxy.native.records import FrameRef, Value
from dap_proxy.symbols.cython import VARIABLE

_OPERATOR = re.compile(r"(?<![=!<>])([-+*/]?)=(?!=)")
# `assign(const char*, size_t)`, which each library exports.
_SETTERS = {
    "std::__cxx11::basic_string<char,": "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6assignEPKcm",
    "std::basic_string<char,": "_ZNSs6assignEPKcm",
    "std::__1::basic_string<char": (
        "_ZNSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE6assignEPKcm"
    ),
}


@frozen
class Write:
    address: int
    data: bytes
    # For a string, the function that takes the address, the data and its length.
    setter: str | None = None


def split(text: str) -> tuple[str, str, str] | None:
    """The two sides of an assignment, and between them the `+` of a `+=`."""
    while re.fullmatch(r"\s*\( *\)\s*", operands.outermost(text)):
        text = text.strip()[1:-1]
    found = _OPERATOR.search(operands.outermost(text))
    return (text[: found.start()].strip(), found[1], text[found.end() :].strip()) if found else None


async def plan(
    native: Debugger, frame: FrameRef, place: Value, text: str, operator: str = ""
) -> Write | None:
    """None if it is left to the debugger."""
    classes = place.layout[: 2 if isinstance(place.plain, str) else 1]
    setter = next((it for name, it in _SETTERS.items() if any(own.startswith(name) for own in classes)), None)
    is_number = isinstance(place.plain, int | float)
    if place.pointer is not None and (source := await operands.peek(native, frame, text)):
        name = place.name.removeprefix(VARIABLE)
        if "_object" in place.layout and source.pointer is None and not text.startswith("0"):
            raise UserError(f"{name} points to a Python object, and {text} is a C value.")
        if isinstance(source.plain, float):
            raise UserError(
                f"{name} is a pointer ({place.type}), and {text} is not. Write *{name} for its target."
            )
    if place.pointer is not None or not (setter or is_number):
        return None
    given: object = operands.string_literal(text)
    source = await operands.peek(native, frame, text) if given is None else None
    given = source.plain if source else given
    # The debugger would put a literal into the program's memory, and work with its address.
    is_text = isinstance(given, str) or (not source and operands.outermost(text).startswith("#"))
    if is_number and (is_text or (source and (source.pointer is not None or source.axes))):
        raise UserError(f"{place.name} is a number ({place.type}), and {text} is not.")
    if not setter and not place.layout:
        return None
    if operator or place.address is None or not isinstance(given, str if setter else int | float):
        raise UserError(
            f"{place.name} can only be given {'a string' if setter else 'a number'}, with a plain =."
        )
    if isinstance(given, int | float):
        return Write(place.address, halves.encode(place.dtype, given))
    assert isinstance(given, str)
    return Write(place.address, given.encode(errors="surrogateescape"), setter)
