"""Hit counts and log messages, which mean the same on a Python and on a native breakpoint."""

import operator
import re
from collections.abc import Callable

_TESTS: dict[str, Callable[[int, int], bool]] = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "%": lambda hits, every: hits % every == 0,
}


def hit_test(text: str) -> Callable[[int], bool]:
    """Raises ValueError for text that is no hit condition."""
    if not text.strip():
        return lambda hits: True
    match = re.fullmatch(r"\s*([<>=]=?|%|)\s*(\d{1,18})\s*", text)
    if not match or (match[1] == "%" and not int(match[2])):
        raise ValueError(f"{text!r} is not a hit condition. Write a count such as 5, >=5, <5 or %5.")
    test, count = _TESTS[match[1]], int(match[2])
    return lambda hits: test(hits, count)


def log_parts(template: str) -> list[str]:
    """Text at the even places and expressions at the odd ones. A brace without its partner is text."""
    parts, depth, start = [], 0, 0
    for at, character in enumerate(template):
        if character == "{":
            if not depth:
                parts.append(template[start:at])
                start = at
            depth += 1
        elif character == "}" and depth:
            depth -= 1
            if not depth:
                parts.append(template[start + 1 : at])
                start = at + 1
    return [*parts[:-1], parts[-1] + template[start:]] if depth else [*parts, template[start:]]
