"""Text stays text, and nobody else gets in."""

import contextlib
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.client import SERVER, TIMEOUT, Client
from tests.harness.markers import Source
from tests.harness.story import Breakpoint
from tests.reliability.test_faults import doors

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
LOOP = Source("core/loop.py")


def test_no_text_becomes_a_second_command(debug, core, tmp_path):
    witness = tmp_path / "witness"
    commands = [f"shell touch {witness}", f"platform shell touch {witness}"]
    texts = [f"n{gap}{command}" for gap in ("\n", "\r", '"\n', "; ", '" ') for command in commands]
    texts += [f"n + `{commands[1]}`", f"-interpreter-exec console '{commands[0]}'"]
    debug.run_to(CORE.at("compute_call"), LOOP, path=core)
    client, frame, scope = debug.client, debug.frame().id, debug.scopes()["Locals"]
    debug.children(scope)

    for text in texts:
        for context in ("watch", "hover"):
            client.refusal("evaluate", {"expression": text, "frameId": frame, "context": context})
        client.refusal(
            "setVariable", {"variablesReference": scope["variablesReference"], "name": "n", "value": text}
        )
        client.response(client.send("completions", {"text": text + ".", "column": 99, "frameId": frame}))
        client.request("setBreakpoints", {"source": {"path": f"/{text}.cpp"}, "breakpoints": [{"line": 1}]})
    for prefix in ("`", "-exec "):
        for command in commands:
            client.refusal("evaluate", {"expression": prefix + command, "frameId": frame, "context": "hover"})
    assert not any(each["verified"] for each in debug.set_function_breakpoints(*texts))
    conditions = [Breakpoint(CORE.at("compute_sum"), condition=text, log="") for text in texts]
    logs = [Breakpoint(CORE.at("compute_call"), log=f"{text} {{{text}}}") for text in texts]
    debug.set_breakpoints(CORE, *conditions)
    debug.set_breakpoints(CORE, *logs)

    assert debug.finish() == 0
    assert debug.output() == "100\n"
    assert texts[0] in debug.output("console")
    assert not witness.exists()


def test_nothing_is_loaded_or_fetched_unasked(new_debug, tmp_path):
    witness, folder = tmp_path / "witness", tmp_path / "server1"
    folder.mkdir()
    script = f"open({str(witness)!r}, 'w').close()\n"
    toolchain.run(
        *toolchain.GCC.command, "-shared", f"-I{toolchain.python_include()}", CORE, "-o", folder / "core.so"
    )
    (folder / "core.so-gdb.py").write_text(script)
    for name in (".gdbinit", ".gdbearlyinit"):
        (folder / name).write_text(f"set auto-load safe-path /\nshell touch {witness}\n")
    (folder / ".lldbinit").write_text(f"platform shell touch {witness}\n")

    with socket.create_server(("127.0.0.1", 0)) as symbols:
        env = {"HOME": str(folder), "DEBUGINFOD_URLS": f"http://127.0.0.1:{symbols.getsockname()[1]}"}
        debug = new_debug(env=env)
        debug.run_to(CORE.at("compute_call"), SIMPLE, path=[folder], cwd=folder, justMyCode=False)
        assert debug.frames() and debug.locals()
        ours = debug.client.family.members()
        tables = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
        listening = [row for row in map(str.split, tables.splitlines()) if row[3] == "0A"]
        held = {os.path.realpath(fd) for pid in ours for fd in Path(f"/proc/{pid}/fd").iterdir()}
        assert not [row for row in listening if any(name.endswith(f"socket:[{row[9]}]") for name in held)]
        assert debug.finish() == 0
        symbols.setblocking(False)
        with pytest.raises(BlockingIOError):
            symbols.accept()
    assert not witness.exists()
    assert stat.S_IMODE(debug.client.files["server log"].stat().st_mode) == 0o600


@pytest.fixture
def port():
    with subprocess.Popen([*SERVER, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        host, _, number = server.stdout.readline().split()[-1].partition(":")
        assert host == "127.0.0.1"
        yield int(number)
        server.terminate()


def test_port_refuses_http(port, adopt):
    body = b'{"seq": 1, "type": "request", "command": "initialize"}'
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as page:
        page.sendall(
            b"POST /a:b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        answer = page.makefile("rb").read()

    assert b"not a DAP header" in answer
    assert b'"response"' not in answer
    assert adopt(Client.connect(port)).request("initialize", {"adapterID": "python-cpp"})


def is_turned_away(family, address):
    """Whether a caller of another user finds the connection closed, without an answer."""
    body = b'{"seq": 1, "type": "request", "command": "initialize"}'
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        os.setuid(65534)
        with socket.socket(family) as caller:
            caller.settimeout(TIMEOUT)
            caller.connect(address)
            with contextlib.suppress(ConnectionError):
                caller.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
                os._exit(len(caller.recv(1)))
            os._exit(0)
    finally:
        os._exit(1)


if os.geteuid() == 0:
    # Only root can be a second user.

    @pytest.mark.backend("gdb")
    def test_other_users_are_turned_away(debug, core, port):
        debug.run_to(CORE.at("compute"), SIMPLE, path=core)
        (door,) = doors(debug.client.process.pid)

        assert is_turned_away(socket.AF_UNIX, "\0" + door[1:])
        assert is_turned_away(socket.AF_INET, ("127.0.0.1", port))
        assert '"command": "initialize"}' not in debug.client.files["server log"].read_text()
        assert debug.finish() == 0
