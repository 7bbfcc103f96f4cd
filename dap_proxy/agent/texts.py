"""The text of code that has no file, where the program still has that text."""

from __future__ import annotations

import sys

from .breakpoints import compile_quietly, with_nested
from .dataclass_texts import texts_of_methods
from .frames import chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType

    from .frames import Frames

# The flag of `from __future__ import annotations`, which `exec` passes on to the code that it compiles.
_ANNOTATIONS = 0x1000000
_MOST_CANDIDATES = 2000


def _gives(text: str, code: CodeType) -> bool:
    for mode, source in (("exec", text), ("eval", text.lstrip(" \t"))):
        try:
            if code in with_nested(
                compile_quietly(source, code.co_filename, mode, code.co_flags & _ANNOTATIONS)
            ):
                return True
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return False


def _candidates(frames: Frames, frame: FrameType) -> Iterator[object]:
    """The text of `python -c` is on the command line. That of `exec` is often in a variable or a constant."""
    yield from sys.orig_argv
    yield from (word[2:] for word in sys.orig_argv if word.startswith("-c"))
    code = frame.f_code
    if code.co_argcount and code.co_filename == "<string>":
        yield from texts_of_methods(frames.variables(frame).get(code.co_varnames[0]))
    for each in chain(frame):
        yield from each.f_code.co_consts
        yield from list(frames.variables(each).values())
        yield from list(each.f_globals.values())


def text_of(frames: Frames, frame: FrameType) -> str | None:
    """A candidate counts only if it compiles to the frame's very code."""
    code = frame.f_code
    # attrs, doctest and torch.fx register each text under a name of its own, for tracebacks to show.
    entry = getattr(sys.modules.get("linecache"), "cache", {}).get(code.co_filename, ())
    if len(entry) == 4 and code.co_filename not in ("<string>", "<stdin>"):
        return "".join(entry[2])
    names = [name for name in (code.co_name, *code.co_names[:1]) if name.isidentifier()]
    texts = dict.fromkeys(it for it in _candidates(frames, frame) if type(it) is str)
    likely = [text for text in texts if all(name.rpartition("__")[2] in text for name in names)]
    return next((text for text in likely[:_MOST_CANDIDATES] if _gives(text, code)), None)
