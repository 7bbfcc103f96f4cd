"""Whatever the editor, gdb or the program sends, the server answers clearly and stays within its limits."""

import contextlib
import json
import os
import re
import socket
import time
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_proxy.agent.environment import ADDRESS
from dap_proxy.native.gdb import mi
from dap_proxy.protocol.framing import frame
from dap_proxy.protocol.stream import Reader, Stream
from dap_proxy.protocol.wire import MOST_MESSAGE_BYTES, MOST_NESTING, BadMessage, BrokenStream, Channel
from dap_proxy.session.server import _HANDLERS
from tests.harness import toolchain
from tests.harness.client import SERVER, TIMEOUT
from tests.harness.markers import Source
from tests.reliability.test_faults import SECONDS

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
bounded = settings(max_examples=150, deadline=None, database=None, derandomize=True)
FIELDS = ["threadId", "frameId", "variablesReference", "source", "breakpoints", "expression", "name", "value"]
FIELDS += ["memoryReference", "count", "instructionCount", "filters", "text", "column", "data", "start"]


@pytest.fixture
def capped():
    """The server's command, with 400 MB of address space."""
    return [toolchain.tool("prlimit"), f"--data={400 << 20}", *SERVER]


def framed(body):
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def complaint(client):
    return client.wait_event("output", lambda body: body["category"] == "important")["output"]


@pytest.mark.backend("gdb")
def test_session_goes_on_after_bad_messages(new_debug, capped, core):
    debug = new_debug(command=capped)
    client = debug.client
    debug.run_to(CORE.at("compute"), SIMPLE, path=core)
    stale = debug.frame().id
    debug.step_over()

    for body, said in [
        (b"{not json", "not valid JSON"),
        (b"", "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b'{"seq": ' + b"9" * 5000 + b"}", "A message"),
        (b"[]", "not a JSON object"),
        (b'{"type": "request", "seq": "1", "command": "threads"}', "no request"),
        (b'{"type": "event"}', "no request"),
        (b"[" * MOST_MESSAGE_BYTES, f"{MOST_NESTING} levels"),
        (b"[" + b"{}," * (MOST_MESSAGE_BYTES // 3 - 1) + b"0]", "values"),
    ]:
        client.send_bytes(framed(body))
        assert said in complaint(client)
    assert "does not know" in client.refusal("fly")
    assert "no frame" in client.refusal("scopes", {"frameId": stale})
    assert "no variable" in client.refusal("variables", {"variablesReference": 10**30})
    assert "no thread" in client.refusal("next", {"threadId": -1})
    assert '"threadId" must be a whole number' in client.refusal("stackTrace", {"threadId": "1"})
    client.request("threads", {"padding": "x" * (MOST_MESSAGE_BYTES - 1000)})

    harmless = sorted(set(_HANDLERS) - {"continue", "disconnect", "terminate", "restart", "initialize"})
    for wrong in ([[]], "text\0\ud800", -1, 2**70, 1.5, {"path": 1}):
        asked = [client.send(command, dict.fromkeys(FIELDS, wrong)) for command in harmless]
        for seq in asked:
            assert "has failed" not in client.response(seq).get("message", ""), wrong
    assert debug.evaluate("n") == debug.locals()["n"]
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"Content-Length: %d\r\n\r\n" % (MOST_MESSAGE_BYTES + 1), "16 MiB"),
        (b"Content-Length: -1\r\n\r\n", "no Content-Length"),
        (b"x" * 5000, "4096 bytes"),
    ],
    ids=["large", "negative", "endless"],
)
def test_a_stream_that_cannot_be_read_ends_the_session(new_client, capped, data, said):
    client = new_client(command=capped)
    client.send_bytes(data)

    assert said in complaint(client)
    client.wait_event("terminated")
    assert client.process.wait(10) == 0


@pytest.mark.backend("gdb")
@pytest.mark.parametrize(
    "megabytes", [5, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)])]
)
def test_a_flood_of_output_stalls_neither_pause_nor_stop(new_debug, capped, megabytes):
    debug = new_debug(command=capped)
    client, seen = debug.client, [0]
    accept = client._accept

    def count(message):
        if message.get("event") == "output" and len(text := message["body"]["output"]) > 100:
            seen[0] += len(text)
            message["body"]["output"] = text[:100]
        accept(message)

    client._accept = count
    debug.launch(code="import os\nwhile True: os.write(1, b'\\xff\\xc3ok' + b'x' * 65532)")
    client.wait(lambda: seen[0] > megabytes * 10**6, "the flood", timeout=800)

    assert debug.output().startswith("\ufffd\ufffdokxx")
    start = time.monotonic()
    debug.pause()
    debug.begin("continue")
    client.request("terminate")
    client.wait_event("terminated")
    assert time.monotonic() - start < SECONDS


def read_all(data, piece):
    """What a channel makes of bytes that arrive `piece` at a time."""

    async def main():
        (source, sink), results = os.pipe(), []
        channel = Channel("test", Stream(source, os.open(os.devnull, os.O_WRONLY)))

        async def feed():
            for at in range(0, len(data), piece):
                os.write(sink, data[at : at + piece])
                await anyio.lowlevel.checkpoint()
            os.close(sink)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(feed)
            with contextlib.suppress(BrokenStream):
                while results[-1:] != [None]:
                    try:
                        results.append(await channel.receive())
                    except BadMessage:
                        results.append("bad")
        channel.stream.close()
        return results

    return anyio.run(main)


messages = st.dictionaries(st.text(max_size=5), st.text(max_size=20) | st.integers(), max_size=3)
scraps = st.sampled_from(
    [b"Content-Length:", b" ", b"\r\n", b"\r\n\r\n", b"2", b"0", b"{}", b"-", b'"', b"["]
)


@bounded
@given(st.lists(messages, max_size=3), st.lists(scraps | st.binary(max_size=4)), st.integers(1, 40))
def test_framing_survives_any_bytes_in_any_pieces(sound, rubbish, piece):
    data = b"".join([*map(frame, sound), *rubbish])
    results = read_all(data, piece)

    assert results[: len(sound)] == sound
    assert results == read_all(data, len(data) + 1)


marks = st.sampled_from(["{", "}", "[", "]", ",", "=", '"', "\\", "a", 'a="b"', "\\777", '""', "0", "\\3"])


@bounded
@given(st.sampled_from(["^done,", "1^error,", "*stopped,", "~", "9" * 5000 + "^done,"]), st.lists(marks))
def test_any_line_from_gdb_is_parsed_or_dropped(start, rest):
    record = mi.parse(start + "".join(rest))

    assert record is None or isinstance(record.fields, dict)


def test_a_deeply_nested_line_from_gdb_is_dropped():
    assert mi.parse("^done,a=" + "[" * 2000 + "]" * 2000).fields == {}


@bounded
@given(st.text())
def test_quoted_text_stays_one_argument(text):
    quoted = mi.quote(text)

    assert quoted.isascii() and quoted.isprintable()
    assert mi.parse(f"^done,text={quoted}").fields == {"text": text}
    assert json.loads(mi.parse(f"^done,json={mi.quote(json.dumps(text))}").fields["json"]) == text


@pytest.mark.backend("gdb")
def test_a_malformed_hello_is_dropped(debug):
    debug.launch(code="breakpoint()\nprint('done')")
    debug.wait_stop()
    variables = Path(f"/proc/{debug.pid}/environ").read_text()
    address = re.search(rf"{ADDRESS}=([\w-]+)", variables)[1]
    hellos = [[], 7, {"claims": "x"}, {"claims": 1}, {"argv": 3}, {"launcher": []}, {"role": {}}]

    for data in (b"\xff\r\n\r\n", framed(b"{"), *(framed(json.dumps(each).encode()) for each in hellos)):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect("\0" + address)
            connection.sendall(data)
            assert connection.recv(1) == b"", data

    assert debug.finish() == 0
    assert debug.output() == "done\n"


def test_a_peer_that_never_pauses_lets_other_tasks_run():
    turns = []

    async def read(name):
        async with Reader(os.open("/dev/zero", os.O_RDONLY)) as reader:
            for _ in range(3):
                await reader.receive()
                turns.append(name)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, "a")
            tasks.start_soon(read, "b")

    anyio.run(main)
    assert "".join(turns) == "ababab"
