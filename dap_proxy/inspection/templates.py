"""Shows a frame that renders a Django or Jinja template at its place in the template, read from memory."""

from attrs import evolve

from dap_proxy.agent.rules import DJANGO_FILE, DJANGO_METHOD, jinja_lines
from dap_proxy.cpython.interpreter import Frame, Interpreter
from dap_proxy.symbols.code import Code
from dap_proxy.symbols.frames import PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind

_MOST_ATTRIBUTES = 100
_NAME = "template"


def _in_django(interpreter: Interpreter, raw: Frame) -> Location | None:
    def attribute(*names: str) -> int:
        address = dict(interpreter.locals(raw)).get("self", 0)
        for name in names:
            address = dict(interpreter.objects.children(address, 0, _MOST_ATTRIBUTES)).get(name, 0)
        return address

    path = interpreter.objects.string(attribute("origin", "name"))
    line = interpreter.objects.describe(attribute("token", "lineno")).text
    return Location(path, int(line)) if path.startswith("/") and line.isdecimal() else None


def as_template(interpreter: Interpreter, code: Code, frame: PythonFrame) -> PythonFrame:
    """Any other frame stays as it is."""
    raw = frame.raw
    if raw and raw.name == DJANGO_METHOD and raw.filename.endswith(DJANGO_FILE):
        place = _in_django(interpreter, raw)
        if place and code.python.is_users(place.path):
            return evolve(frame, name=_NAME, location=place, kind=Kind.USER)
    elif raw and not raw.filename.endswith((".py", ">")):
        names = dict(interpreter.globals(raw))
        if "__jinja_template__" in names:
            lines = jinja_lines(interpreter.objects.string(names.get("debug_info", 0)))
            location = Location(frame.location.path, lines[max(at for at in lines if at <= raw.line)])
            return evolve(frame, name=_NAME if raw.name == "root" else raw.name, location=location)
    return frame
