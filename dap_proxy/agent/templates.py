"""The frames that render Django's and Jinja's templates: their places in the template, and their variables.

Jinja compiles a template to Python code that has the template's file name but lines of its own. Django walks
a tree of nodes, and each passes through one method.
"""

from __future__ import annotations

from _thread import get_ident

from .rules import DJANGO_FILE, DJANGO_METHOD, is_template, jinja_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Place = tuple[str, int]
    # Gives a frame's variables as Python has them.
    Reader = Callable[[FrameType], dict[str, Any]]

# The tags that nothing runs for.
_IDLE_TAGS = ("end", "else", "empty", "block", "comment")


def is_rendering(frame: FrameType) -> bool:
    code, names = frame.f_code, frame.f_globals
    if code.co_name == DJANGO_METHOD:
        # Plain text has a method of that name too.
        return code.co_filename.endswith(DJANGO_FILE) and "render" in code.co_names
    return "__jinja_template__" in names or ("__name__" not in names and is_template(code.co_filename))


def tagged_lines(text: str) -> set[int]:
    """Those that a breakpoint can stop on."""
    return {
        number
        for number, line in enumerate(text.split("\n"), 1)
        if "{{" in line or any(not it.lstrip("-+ ").startswith(_IDLE_TAGS) for it in line.split("{%")[1:])
    }


def variables(own: dict[str, Any], frame: FrameType) -> dict[str, Any]:
    """The template's, from the frame's `own`."""
    context = own.get("context")
    found: dict[str, Any] = {}
    if frame.f_code.co_name == DJANGO_METHOD:
        # The first layer has only True, False and None.
        for layer in getattr(context, "dicts", ())[1:]:
            found.update(layer)
        return found
    names = frame.f_globals
    if context is not None:
        shared = names["environment"].globals
        found.update(it for it in context.get_all().items() if it[1] is not shared.get(it[0], found))
    found.update((name, own[slot]) for name, slot in slots(own).items() if own[slot] is not names["missing"])
    return found


def slots(own: dict[str, Any]) -> dict[str, str]:
    """Jinja keeps the variable `item` of the second scope in `l_1_item`. The innermost scope counts."""
    parts = (name.split("_", 2) for name in own if name.startswith("l_"))
    ordered = sorted((int(depth), name) for _, depth, name in parts)
    return {name: f"l_{depth}_{name}" for depth, name in ordered}


class Places:
    def __init__(self, read: Reader) -> None:
        self._read = read
        # For each thread, the line of a Django template that it was last seen on, with the tags passed there.
        self._passed: dict[int, tuple[Place, set[str]]] = {}

    def of(self, frame: FrameType) -> Place | None:
        """None while Jinja only defines the template's functions."""
        if frame.f_code.co_name == DJANGO_METHOD:
            node = self._read(frame)["self"]
            origin, token = getattr(node, "origin", None), getattr(node, "token", None)
            return (str(origin.name), token.lineno) if origin and token else None
        if "debug_info" not in frame.f_globals:
            return None
        lines = jinja_lines(frame.f_globals["debug_info"])
        return frame.f_code.co_filename, lines[max(at for at in lines if at <= (frame.f_lineno or 0))]

    def entered(self, frame: FrameType, line: int) -> Place | None:
        """The template's line, if one begins with this line of the frame's Python code."""
        code = frame.f_code
        if code.co_name != DJANGO_METHOD:
            return self.of(frame) if line in jinja_lines(frame.f_globals.get("debug_info", "")) else None
        is_first = line == min(at for _, _, at in code.co_lines() if at and at > code.co_firstlineno)
        if not (place := self.of(frame) if is_first else None):
            return None
        tag, (last, tags) = (
            self._read(frame)["self"].token.contents,
            self._passed.get(get_ident(), ("", set())),
        )
        if place == last and tag not in tags:
            tags.add(tag)
            return None
        self._passed[get_ident()] = place, {tag}
        return place
