"""Replays protocol-fixtures/. scripts/record-fixtures records them anew."""

import itertools
import json
import re
import signal

import pytest

from dap_proxy.native.gdb import mi
from dap_proxy.native.gdb.backend import Gdb
from dap_proxy.native.records import StopCause
from dap_proxy.waiting import Signal
from tests.harness import recordings
from tests.harness.example import Project
from tests.harness.recordings import FIXTURES

each_gdb = pytest.mark.parametrize("version", ["12", "13", "18"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "callback")


def mi_lines(version, direction):
    lines = (FIXTURES / f"gdb/{version}.mi").read_text().split("\n")
    return [line[3:] for line in lines if line.startswith(direction)]


@pytest.mark.parametrize("editor", ["vscode", "nvim-dap", "helix", "dap-mode"])
def test_an_editors_requests_get_the_same_answers(new_client, launch_defaults, project, editor):
    client = new_client()
    shown = recordings.replay(FIXTURES / f"editors/{editor}.jsonl", client, project.folder, launch_defaults)

    assert f"integrate::midpoint {project.height.path}:{project.height.line}" in shown
    # VS Code may still ask for variables once the program has ended.
    live = itertools.takewhile(lambda message: message.get("event") != "terminated", client.received)
    assert {reply["message"] for reply in live if reply.get("success") is False} <= {
        "notStopped",
        "cancelled",
    }
    # Helix takes a step's reply for a failure if it has a body, even an empty one.
    steps = [reply for reply in client.received if reply.get("command") in ("stepIn", "next", "stepOut")]
    assert [reply for reply in steps if "body" in reply] == []


def test_stacks_are_the_golden_ones(debug, project):
    golden = {path.name: path.read_text() for path in (FIXTURES / "stacks").iterdir()}
    assert recordings.golden_stacks(debug, project) == golden


@each_gdb
def test_every_reply_of_gdb_is_read(version):
    lines = [line for line in mi_lines(version, "->") if re.match(r"\d+\^", line)]
    replies = [mi.parse(line) for line in lines]

    asked = [int(found[0]) for line in mi_lines(version, "<-") if (found := re.match(r"\d+", line))]
    assert [reply.token for reply in replies] == asked[: len(replies)]
    # The session may end before gdb has answered the last command.
    assert len(replies) >= len(asked) - 1
    assert [bool(reply.fields) for reply in replies] == ["," in line for line in lines]
    answers = [json.loads(reply.fields["json"]) for reply in replies if "json" in reply.fields]
    assert '"é\\"\\\\"' in [
        text for answer in answers if isinstance(answer, dict) for text in answer.values()
    ]
    assert any("missing" in reply.fields["msg"] for reply in replies if reply.kind == "^error")


@each_gdb
def test_the_stops_of_gdb_are_read(version):
    gdb = Gdb("gdb", Signal())
    for record in filter(None, map(mi.parse, mi_lines(version, "->"))):
        gdb._take(record)

    [pid] = re.findall(r"-target-attach (\d+)", "\n".join(mi_lines(version, "<-")))
    halts = [halt for halt in gdb.events if halt.tid == int(pid)]
    assert [halt.cause for halt in halts].count(StopCause.WATCH) == 1
    assert (halts[-1].cause, halts[-1].detail) == (StopCause.SIGNAL, signal.SIGSEGV)
    assert gdb.exit_code == 128 + signal.SIGSEGV


@each_gdb
def test_the_last_line_of_a_dying_gdb_may_end_anywhere(version):
    longest = max((line for line in mi_lines(version, "->") if line.startswith("*stopped")), key=len)
    whole = mi.parse(longest).fields
    for end in range(len(longest)):
        record = mi.parse(longest[:end])
        assert record is None or record.fields.items() <= whole.items()
    assert whole["reason"]


def test_no_fixture_names_a_folder_of_the_recording_machine():
    for path in FIXTURES.glob("*/*"):
        assert re.findall(r"(?<![\w/])/(?:home|root|tmp|opt|work|Users)/\S*", path.read_text()) == [], path
