"""A synchronous DAP client that holds the server to the protocol."""

import contextlib
import json
import os
import pty
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

from tests.harness import schema
from tests.harness.processes import Family

Json = dict[str, Any]
T = TypeVar("T")

TIMEOUT = float(os.environ.get("DAP_TEST_TIMEOUT", "30"))
SERVER = (sys.executable, "-m", "dap_proxy")


class RequestFailed(AssertionError):
    def __init__(self, response: Json) -> None:
        self.response = response
        self.message: str = response.get("message", "")
        super().__init__(f"{response['command']} failed: {self.message}")


class Terminal:
    """A command on a pseudo-terminal, as an editor runs it for `runInTerminal`."""

    def __init__(self, arguments: Json, environment: Mapping[str, str]) -> None:
        self.arguments = arguments
        merged = {**environment, **(arguments.get("env") or {})}
        self._master, slave = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *arguments["args"]],
            cwd=arguments.get("cwd") or None,
            env={name: value for name, value in merged.items() if value is not None},
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self._screen = b""
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def text(self) -> str:
        return self._screen.decode(errors="replace").replace("\r\n", "\n")

    def type(self, text: str) -> None:
        os.write(self._master, text.encode())

    def wait_text(self, text: str) -> None:
        with self._changed:
            shown = self._changed.wait_for(lambda: text in self.text, TIMEOUT)
        assert shown, f"the terminal never showed {text!r}, only {self.text!r}"

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._reader.join(5)
        os.close(self._master)

    def _read(self) -> None:
        with contextlib.suppress(OSError):  # EIO once the other end is closed
            while data := os.read(self._master, 65536):
                with self._changed:
                    self._screen += data
                    self._changed.notify_all()


class Client:
    """One DAP connection. `spawn` starts a server on stdio, and `connect` joins one on a port.

    `hooks` maps a reverse request's command to a function from its arguments to the reply's body.
    Each hook runs on a thread of its own, so it may send requests.
    """

    def __init__(self, reader: IO[bytes], writer: IO[bytes], family: Family) -> None:
        self.family = family
        self.process: subprocess.Popen[bytes] | None = None
        self.files: dict[str, Path] = {}
        self.received: list[Json] = []
        self.problems: list[str] = []
        self.terminals: list[Terminal] = []
        self.child_sessions: list[Json] = []
        self.hooks: dict[str, Callable[[Json], Json | None]] = {
            "runInTerminal": self._run_in_terminal,
            "startDebugging": self.child_sessions.append,
        }
        self._reader, self._writer = reader, writer
        self._socket: socket.socket | None = None
        self._seq = 0
        self._unanswered: dict[int, str] = {}
        self._responses: dict[int, Json] = {}
        self._untaken: list[Json] = []
        self._ended = False
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @classmethod
    def spawn(
        cls, folder: Path, command: Sequence[str] | None = None, env: Mapping[str, str] | None = None
    ) -> "Client":
        """Start the server in `folder`, which also receives its stderr and its log."""
        folder.mkdir(parents=True, exist_ok=True)
        files = {"server stderr": folder / "stderr.txt", "server log": folder / "log.txt"}
        family = Family()
        with files["server stderr"].open("wb") as stderr:
            process = subprocess.Popen(
                command or [*SERVER, "--log", str(files["server log"])],
                cwd=folder,
                env={**os.environ, **(env or {}), **family.environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        client = cls(process.stdout, process.stdin, family)
        client.process, client.files = process, files
        return client

    @classmethod
    def connect(cls, port: int) -> "Client":
        connection = socket.create_connection(("127.0.0.1", port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = cls(connection.makefile("rb"), connection.makefile("wb"), Family())
        client._socket = connection
        return client

    # Requests

    def send(self, command: str, arguments: Json | None = None) -> int:
        """Send a request without waiting, and return its sequence number."""
        message: Json = {"type": "request", "command": command}
        if arguments is not None:
            message["arguments"] = arguments
        return self.send_message(message)

    def send_message(self, message: Json) -> int:
        with self._writing:
            self._seq += 1
            if message["type"] == "request":
                self._unanswered[self._seq] = message["command"]
            body = json.dumps({"seq": self._seq, **message}, default=os.fspath).encode()
            self.send_bytes(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            return self._seq

    def send_bytes(self, data: bytes) -> None:
        self._writer.write(data)
        self._writer.flush()

    def peek_response(self, seq: int) -> Json | None:
        return self._responses.get(seq)

    def response(self, seq: int, timeout: float = TIMEOUT) -> Json:
        """The whole response to a request, successful or not."""
        what = f"the reply to {self._unanswered.get(seq)}"
        return self.wait(lambda: self._responses.get(seq), what, timeout)

    def result(self, seq: int, timeout: float = TIMEOUT) -> Json:
        response = self.response(seq, timeout)
        if not response["success"]:
            raise RequestFailed(response)
        return response.get("body") or {}

    def request(self, command: str, arguments: Json | None = None, timeout: float = TIMEOUT) -> Json:
        """The body of the reply. An error reply raises RequestFailed."""
        return self.result(self.send(command, arguments), timeout)

    def refusal(self, command: str, arguments: Json | None = None) -> str:
        """The message of the error reply that this request must get."""
        response = self.response(self.send(command, arguments))
        assert not response["success"], f"{command} succeeded: {response.get('body')}"
        return response["message"]

    # Events

    def events(self, name: str) -> list[Json]:
        """The bodies of all events of this name so far, taken or not."""
        return [message.get("body") or {} for message in self.received if message.get("event") == name]

    def untaken(self, name: str) -> list[Json]:
        with self._changed:
            return [event.get("body") or {} for event in self._untaken if event["event"] == name]

    def take_event(
        self, *names: str, where: Callable[[Json], object] = lambda body: True, timeout: float = TIMEOUT
    ) -> Json:
        """Wait for the oldest matching event that no earlier call took, and return the whole message."""

        def take() -> Json | None:
            for index, event in enumerate(self._untaken):
                if event["event"] in names and where(event.get("body") or {}):
                    return self._untaken.pop(index)
            return None

        return self.wait(take, f"the event {' or '.join(names)}", timeout)

    def wait_event(
        self, name: str, where: Callable[[Json], object] = lambda body: True, timeout: float = TIMEOUT
    ) -> Json:
        """As `take_event`, but returns the body."""
        return self.take_event(name, where=where, timeout=timeout).get("body") or {}

    def wait(self, probe: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
        """Call `probe` after each message until its value is true."""
        __tracebackhide__ = True
        found = None

        def settled() -> bool:
            nonlocal found
            found = probe()
            return bool(found) or self._ended

        with self._changed:
            self._changed.wait_for(settled, timeout)
        if not found:
            cause = "the server closed the connection" if self._ended else f"{timeout:g} s passed"
            raise AssertionError("\n".join([f"{cause} before {what}", *self.problems]))
        return found

    # The end

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._writer.close()
            if self._socket:
                self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Disconnect, then fail on any breach of the protocol and on any process left behind."""
        polite = not self._writer.closed
        disconnected = any(message.get("command") == "disconnect" for message in self.received)
        if polite and not disconnected and not self._ended:
            seq = self.send_quietly("disconnect", {})
            try:
                self.response(seq, timeout=10)
            except AssertionError:
                # A server may leave by itself once the program has ended.
                if self._ended and self.events("terminated"):
                    self._unanswered.pop(seq, None)
        self.hang_up()
        if self.process:
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.problems.append("the server outlived its standard input")
                self.process.kill()
                self.process.wait()
        self.problems += [f"process left behind: {left}" for left in self.family.end(timeout=5)]
        self._thread.join(5)
        if not self._thread.is_alive():
            self._reader.close()
        if self._socket:
            self._socket.close()
        for terminal in self.terminals:
            terminal.close()
        if polite:
            self.problems += [f"no reply to {command}" for command in self._unanswered.values()]
        assert not self.problems, "\n".join(self.problems)

    def send_quietly(self, command: str, arguments: Json | None = None) -> int:
        """As `send`, for a server that may have gone."""
        try:
            return self.send(command, arguments)
        except OSError:
            return self._seq

    def report(self) -> dict[str, str]:
        """What to show when a test fails, by title."""
        sections = {"last messages": "\n".join(json.dumps(m)[:300] for m in self.received[-15:])}
        for title, path in self.files.items():
            if path.exists():
                tail = path.read_text(errors="replace").splitlines()[-60:]
                sections[f"{title} ({path})"] = "\n".join(line[:300] for line in tail)
        for index, terminal in enumerate(self.terminals):
            sections[f"terminal {index}"] = terminal.text[-3000:]
        return sections

    # The reader thread

    def _read(self) -> None:
        try:
            while message := self._read_message():
                self._accept(message)
        except ConnectionError:
            pass
        except Exception as error:
            self.problems.append(f"unreadable message: {error!r}")
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _read_message(self) -> Json | None:
        header = self._reader.readline()
        if not header:
            return None
        name, _, length = header.partition(b": ")
        if name != b"Content-Length" or self._reader.readline() != b"\r\n":
            raise ValueError(f"bad header {header!r}")
        return json.loads(self._reader.read(int(length)))

    def _accept(self, message: Json) -> None:
        self.problems += schema.violations(message)
        with self._changed:
            if message["seq"] != len(self.received) + 1:
                self.problems.append(f"message {len(self.received) + 1} has seq {message['seq']}")
            self.received.append(message)
            if message["type"] == "event":
                self._untaken.append(message)
            elif message["type"] == "request":
                threading.Thread(target=self._answer, args=[message], daemon=True).start()
            else:
                if self._unanswered.pop(message["request_seq"], None) != message["command"]:
                    self.problems.append(f"a reply that no open request asked for: {message}")
                self._responses.setdefault(message["request_seq"], message)
            self._changed.notify_all()

    def _answer(self, request: Json) -> None:
        reply = {"type": "response", "request_seq": request["seq"], "command": request["command"]}
        try:
            reply |= {"success": True, "body": self.hooks[request["command"]](request["arguments"]) or {}}
        except Exception as error:
            reply |= {"success": False, "message": str(error), "body": {}}
        with contextlib.suppress(OSError, ValueError):  # the connection is closed
            self.send_message(reply)
        with self._changed:
            self._changed.notify_all()

    def _run_in_terminal(self, arguments: Json) -> Json:
        terminal = Terminal(arguments, {**os.environ, **self.family.environment})
        self.terminals.append(terminal)
        return {"processId": terminal.process.pid}
