"""`py EXPRESSION` in a native frame: Python that may name the frame's variables."""

import re

from dap_proxy.native.records import Value
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import NativeFrame, PythonFrame
from dap_proxy.values import python
from dap_proxy.values.tree import Context, Variable
from dap_proxy.values.views import registry
from dap_proxy.values.views.view import Subject

# What follows it must be able to start Python, so `py * 2` and `py = 1` stay C++.
_PREFIX = re.compile(r"\s*py\s+(?![\s=*/%<>&|^?.,!]|[-+][-+=\s])")
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")


def after_prefix(text: str) -> str | None:
    found = _PREFIX.match(text)
    return text[found.end() :] if found else None


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    names, wanted = {}, set(_WORD.findall(text))
    for value in await context.inspector.variables(frame):
        if value.name in wanted:
            names[value.name] = await _source(context, frame, value)
    return await python.evaluate(context, await _caller(context, frame), text, purpose, names)


async def complete(context: Context, frame: NativeFrame, text: str) -> list[str]:
    values = await context.inspector.variables(frame)
    owner = re.search(r"([^\W\d]\w*)\.[\w.]*$", text)
    if owner:
        names = {each.name: await _source(context, frame, each) for each in values if each.name == owner[1]}
    else:
        names = {each.name: {"value": None} for each in values}
    return await python.complete(context, await _caller(context, frame), text, names)


async def _source(context: Context, frame: NativeFrame, value: Value) -> Json:
    """A variable that Python cannot have is an error only once it is used, since a word may be no name."""
    shown = await registry.show(Subject(context, value, frame.machine.library))
    if shown and shown.python:
        return shown.python
    if value.plain is not None:
        return {"value": value.plain}
    text = shown.text if shown else f"a {value.type}"
    return {"missing": f"{value.name} is {text}, which Python cannot be given."}


async def _caller(context: Context, frame: NativeFrame) -> PythonFrame | None:
    """The nearest Python frame below, which lends its names."""
    frames = await context.inspector.frames()
    below = frames[frames.index(frame) :] if frame in frames else frames
    return next((each for each in below if isinstance(each, PythonFrame)), None)
