"""The text of Python code that has no file, such as that of `exec` and `python -c`."""

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.session import Family, Needs, Session
from dap_proxy.symbols.frames import PythonFrame

requests = Family()

_SECONDS = 5


def position(session: Session, tid: int, frame: PythonFrame) -> Json:
    """Editors keep a text by its reference, so a piece of code keeps its reference from stop to stop."""
    location, raw = frame.location, frame.raw
    key = (session.runner.target.process.pid, location.path, raw.code, raw.name) if raw else None
    source = {"name": location.path, "sourceReference": session.texts.add((tid, frame.key), key)}
    return {"source": source, "line": max(location.line - 1, 0) + session.editor.first_line}


@requests.handles("source", Needs.STOP)
async def source(session: Session, arguments: Arguments) -> Json:
    if not arguments.get("sourceReference", int, 0):
        raise UserError("No source was found for this code. Open Disassembly View shows its instructions.")
    tid, key = session.texts[arguments.need("sourceReference", int)]
    text = await session.runner.ask_python("source", {"frame": key}, tid, _SECONDS)
    if text is None:
        raise UserError("This code was compiled from a string that the program has not kept.")
    return {"content": text, "mimeType": "text/x-python"}
