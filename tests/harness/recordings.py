"""Makes the files of protocol-fixtures/ from a server's log, and replays an editor's."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from tests.harness.client import Client, Json
from tests.harness.example import Project
from tests.harness.story import Debug
from tests.harness.toolchain import ROOT

FIXTURES = ROOT / "protocol-fixtures"
_LOG_LINE = re.compile(r" *[\d.]+ \d+ (\w+) (->|<-) (.*)")
# The events that an editor waits for before it sends more.
_MILESTONES = ("initialized", "stopped", "terminated")
# A request that raced with a step. Either may come first.
_OVERTAKEN = ["overtaken"]


def conversation(log: Path, peer: str) -> list[tuple[str, str]]:
    """Each line with `->` if the peer sent it, and `<-` if the server did."""
    matches = map(_LOG_LINE.fullmatch, log.read_text().split("\n"))
    return [(match[2], match[3]) for match in matches if match and match[1] == peer]


def portable(text: str, folders: Mapping[str, Path]) -> str:
    """With $NAME for each of these folders, and for the checkout and the interpreter."""
    known = {"CHECKOUT": ROOT, "VENV": sys.prefix, "PYTHON": sys.base_prefix, "HOME": Path.home(), **folders}
    paths = {str(path): name for name, folder in known.items() for path in (folder, Path(folder).resolve())}
    for path in sorted(paths, key=len, reverse=True):
        text = re.sub(re.escape(path) + r"(?![\w-])", f"${paths[path]}", text)
    return text


def _gist(message: Json) -> tuple[list[str], dict[str, int]]:
    """What a message shows the user on any backend, and the ids that it hands out, by `argument label`."""
    body, subject = message.get("body") or {}, message.get("event") or message["command"]
    if message.get("success") is False:
        return _OVERTAKEN if message["message"] in ("notStopped", "cancelled") else ["refused"], {}
    if subject == "stopped":
        return [body["reason"]], {"threadId stopped": body["threadId"]}
    if subject == "threads":
        return [], {f"threadId {at}": thread["id"] for at, thread in enumerate(body["threads"])}
    if subject == "stackTrace":
        frames = [frame for frame in body["stackFrames"] if frame.get("presentationHint") != "subtle"]
        shown = [f"{frame['name']} {frame['source']['path']}:{frame['line']}" for frame in frames]
        return shown, {f"frameId {frame['name']}": frame["id"] for frame in frames}
    if subject == "scopes":
        return [], {f"variablesReference {one['name']}": one["variablesReference"] for one in body["scopes"]}
    if subject == "variables":
        # A C++ local that is not yet set holds anything, so only short numbers are kept.
        numbers = [one for one in body["variables"] if re.fullmatch(r"[1-9](\.\d\d?)?", one["value"])]
        return sorted(f"{one['name']} = {one['value']}" for one in numbers), {}
    return [], {}


def editor_recording(log: Path, workspace: Path) -> str:
    lines = []
    for direction, text in conversation(log, "editor"):
        message = json.loads(text)
        if direction == "->" and message["type"] == "request":
            lines.append({"send": message})
        elif direction == "<-" and (message["type"] == "response" or message.get("event") in _MILESTONES):
            shows, ids = _gist(message)
            awaited = {key: message[key] for key in ("event", "command", "request_seq") if key in message}
            lines.append({"await": awaited, "shows": shows, "ids": ids})
    return portable("".join(json.dumps(line) + "\n" for line in lines), {"WORKSPACE": workspace})


def replay(recording: Path, client: Client, workspace: Path, launch_keys: Json) -> list[str]:
    """Sends each request once all that came before it has come again. Returns all that was shown."""
    seqs: dict[int, int] = {}
    live_ids: dict[tuple[str, int], int] = {}
    shown = []
    for text in recording.read_text().replace("$WORKSPACE", str(workspace)).splitlines():
        line = json.loads(text)
        if request := line.get("send"):
            recorded_seq, arguments = request.pop("seq"), request.get("arguments") or {}
            for name in arguments.keys() & {"threadId", "frameId", "variablesReference"}:
                arguments[name] = live_ids[name, arguments[name]]
            if request["command"] == "cancel":
                arguments["requestId"] = seqs[arguments["requestId"]]
            if request["command"] == "launch":
                arguments.update(launch_keys)
            seqs[recorded_seq] = client.send_message(request)
            continue
        awaited = line["await"]
        if "event" in awaited:
            message = client.take_event(awaited["event"])
        else:
            message = client.response(seqs[awaited["request_seq"]])
        shows, ids = _gist(message)
        if _OVERTAKEN in (shows, line["shows"]):
            continue
        if message.get("command") == "variables":
            shows = [each for each in shows if each in line["shows"]]
        assert shows == line["shows"], f"recorded {text}, but got {message}"
        for label in ids.keys() & line["ids"].keys():
            live_ids[label.split()[0], line["ids"][label]] = ids[label]
        shown += shows
    return shown


def _stack_text(debug: Debug) -> str:
    lines = ["..." if frame.subtle else repr(frame) for frame in debug.frames()]
    return re.sub(r"(\.\.\.\n)+", "...\n", "\n".join(lines) + "\n")


def golden_stacks(debug: Debug, project: Project) -> dict[str, str]:
    """The text of each file of stacks/, by name."""
    debug.launch(project.script, breakpoints=[project.height, project.callback])
    debug.wait_stop()
    stacks = {"native-stop.txt": _stack_text(debug)}
    debug.resume()
    stacks["python-callback.txt"] = _stack_text(debug)
    assert debug.finish() == 0
    return stacks
