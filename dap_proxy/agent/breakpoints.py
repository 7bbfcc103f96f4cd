"""A Python breakpoint: where it lands, and whether a pass through it counts."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType

from . import pristine, rules, signals
from .frames import error_text
from .link import Json


class Breakpoint:
    def __init__(self, spec: Json) -> None:
        self.id: int = spec["id"]
        self.function: str = spec.get("function", "")
        # Where it has landed. Later edits of the file do not move it.
        self.line: int | None = None
        self.doubt = ""
        self._hits = 0
        self._counts = rules.hit_test(spec["hitCondition"])
        self._condition = spec["condition"].strip()
        self._log = rules.log_parts(spec["logMessage"]) if spec["logMessage"] else None

    def check(self) -> None:
        """Raises SyntaxError for a condition that is not Python."""
        _compiled(self._condition or "True")

    def stops(self, frame: FrameType, log: Callable[[str], None]) -> bool:
        if "." in self.function:
            name = getattr(frame.f_code, "co_qualname", None) or self.function
            if not f".{frame.f_globals.get('__name__')}.{name}".endswith(f".{self.function}"):
                return False
        try:
            if self._condition and not _evaluate(self._condition, frame):
                return False
        except Exception as error:
            if signals.is_from_handler(error):
                raise
            log(f"The breakpoint condition {self._condition!r} failed: {error_text(error)}\n")
            return True
        self._hits += 1
        if not self._counts(self._hits):
            return False
        if self._log is not None:
            log("".join(_shown(part, frame) if at % 2 else part for at, part in enumerate(self._log)) + "\n")
        return self._log is None


@functools.lru_cache(maxsize=1024)
def _compiled(expression: str) -> CodeType:
    return compile(expression.strip(), "<breakpoint>", "eval")


def _evaluate(expression: str, frame: FrameType) -> object:
    code = _compiled(expression)
    if any(isinstance(constant, CodeType) for constant in code.co_consts):
        # A comprehension or a lambda sees globals only.
        return eval(code, {**frame.f_globals, **frame.f_locals})
    return eval(code, frame.f_globals, frame.f_locals)


def _shown(expression: str, frame: FrameType) -> str:
    try:
        return str(_evaluate(expression, frame))
    except Exception as error:
        if signals.is_from_handler(error):
            raise
        return f"<{error_text(error)}>"


def is_outdated(path: str) -> bool:
    """Whether a module's file has been saved since the agent came, and the program has the module."""
    with contextlib.suppress(OSError):
        if os.stat(path).st_mtime > pristine.SINCE:
            spaces = (vars(each) for each in sys.modules.copy().values() if type(each) is ModuleType)
            return any(space.get("__file__") == path for space in spaces)
    return False


def line_with_code(path: str, line: int) -> int | None:
    """The first line from this one on that runs. Raises OSError, SyntaxError or ValueError for a bad file."""
    status = os.stat(path)
    return min(
        (at for at in _code_lines(path, status.st_mtime_ns, status.st_size) if at >= line), default=None
    )


@functools.lru_cache(maxsize=256)
def _code_lines(path: str, *version: int) -> set[int]:
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        codes = [compile(file.read(), path, "exec", dont_inherit=True)]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return {line for code in codes for _, _, line in code.co_lines() if line}
