"""The DAP client and the GDB/MI client. Both run inside the timings, so they check no more than they must."""

import contextlib
import itertools
import json
import re
import threading
from collections.abc import Callable
from typing import IO, Any, Generic, TypeVar

from benchmarks.outcomes import Failed
from benchmarks.processes import Trial

Json = dict[str, Any]
Message = TypeVar("Message")


class _Peer(Generic[Message]):
    """Reads all the time, as an editor does, and keeps each message until somebody takes it."""

    def __init__(self, trial: Trial, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._trial, self._reader, self._writer = trial, reader, writer
        self._numbers = itertools.count(1)
        self._messages: list[Message] = []
        self._changed = threading.Condition()
        self._ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    def _read(self) -> None:
        raise NotImplementedError

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._reader:
            self._read()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _keep(self, message: Message) -> None:
        with self._changed:
            self._messages.append(message)
            self._changed.notify_all()

    def _write(self, data: bytes) -> None:
        # A peer that has gone is reported by the wait for its answer.
        with contextlib.suppress(OSError):
            self._writer.write(data)
            self._writer.flush()

    def take(self, awaited: str, wanted: Callable[[Message], bool]) -> Message:
        with self._changed:
            while True:
                for index, message in enumerate(self._messages):
                    if wanted(message):
                        return self._messages.pop(index)
                if self._ended:
                    raise Failed(f"the debugger ended before {awaited}. {self._trial.last_error()}".strip())
                self._changed.wait(self._trial.time_left(awaited))

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._writer.close()


class Dap(_Peer[Json]):
    _EVENTS = ("initialized", "stopped", "terminated", "process")

    def __init__(self, trial: Trial, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.output: list[str] = []
        super().__init__(trial, reader, writer)

    def _read(self) -> None:
        length = 0
        while line := self._reader.readline():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
            elif not line.strip():
                message = json.loads(self._reader.read(length))
                if message["type"] != "event" or message["event"] in self._EVENTS:
                    self._keep(message)
                elif message["event"] == "output" and message["body"].get("category") == "stdout":
                    with self._changed:
                        self.output.append(message["body"]["output"])
                        self._changed.notify_all()

    def _post(self, **message: Any) -> int:
        number = next(self._numbers)
        data = json.dumps({"seq": number, **message}).encode()
        self._write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        return number

    def send(self, command: str, /, **arguments: Any) -> int:
        return self._post(type="request", command=command, arguments=arguments)

    def answer(self, number: int, command: str) -> Json:
        reply = self.take(f"the answer to {command}", lambda one: one.get("request_seq") == number)
        if not reply["success"]:
            raise Failed(f"{command}: {reply.get('message')}")
        return reply.get("body") or {}

    def ask(self, command: str, /, **arguments: Any) -> Json:
        return self.answer(self.send(command, **arguments), command)

    def accept(self, request: Json) -> None:
        self._post(type="response", request_seq=request["seq"], command=request["command"], success=True)

    def expect(self, name: str) -> Json:
        """The next event or reverse request of this name, unless a request or the session fails first."""

        def decisive(one: Json) -> bool:
            if one["type"] == "response":
                return not one["success"]
            return one.get("event", one.get("command")) in (name, "terminated")

        message = self.take(f"'{name}'", decisive)
        if message["type"] == "response":
            raise Failed(f"{message['command']}: {message.get('message')}")
        if message.get("event", name) != name:
            raise Failed(f"the session ended before '{name}'")
        return message

    def wait_for_output(self, ending: str) -> None:
        with self._changed:
            while ending not in "".join(self.output[-len(ending) :])[-2 * len(ending) :]:
                self._changed.wait(self._trial.time_left("the last line of output"))


class Mi(_Peer[str]):
    def _read(self) -> None:
        for line in self._reader:
            if re.match(rb"\d+\^|\*stopped", line):
                self._keep(line.decode(errors="replace"))

    def send(self, command: str) -> int:
        number = next(self._numbers)
        self._write(f"{number}{command}\n".encode())
        return number

    def ask(self, command: str) -> str:
        prefix, name = f"{self.send(command)}^", command.split()[0]
        reply = self.take(f"gdb's answer to {name}", lambda line: line.startswith(prefix))
        if reply.startswith(f"{prefix}error"):
            raise Failed(f"{name}: {fields(reply).get('msg')}")
        return reply

    def stopped(self) -> dict[str, str]:
        return fields(self.take("a stop in gdb", lambda line: line.startswith("*stopped")))


def fields(record: str) -> dict[str, str]:
    """The string fields of a piece of MI output, whatever their depth."""
    return dict(re.findall(r'([\w-]+)="((?:[^"\\]|\\.)*)"', record))
