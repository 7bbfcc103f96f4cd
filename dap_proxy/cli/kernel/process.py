"""ipykernel's process, and the line to the code that we run inside it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from dap_proxy.cli.kernel.relay import Relay
from dap_proxy.cli.kernel.variables import SHELL
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json, log

INSIDE = str(Path(__file__).with_name("inside.py"))
_MOST_BYTES = 1 << 17


class KernelProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._line, self._their_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._their_number = self._their_end.fileno()

    @property
    def pid(self) -> int:
        return self._process.pid if self._process else 0

    def spawn(self, command: list[str]) -> None:
        """As Jupyter does it: in a session of its own, and with nothing to read. Raises OSError."""
        with self._their_end:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, start_new_session=True, pass_fds=[self._their_number]
            )
        assert self._process.stdin
        self._process.stdin.close()

    def signal(self, number: int) -> None:
        """To its whole group, which has the commands that a cell has started."""
        if self._process and self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, number)

    def end(self) -> int:
        """Kills what is left of its group, and gives its exit status, which is negative for a signal."""
        self.signal(signal.SIGKILL)
        return self._process.wait() if self._process else 1

    async def load_inside(self, relay: Relay, connection_file: str) -> None:
        text = Path(INSIDE).read_text()
        text += f"shell._dap_proxy = Inside(shell, {self._their_number}, {connection_file!a})"
        builtins = "__import__('builtins')"
        code = f"{builtins}.exec({builtins}.compile({text!a}, {INSIDE!a}, 'exec'), {{'shell': {SHELL}}})"
        reply = await relay.execute(code)
        if reply["status"] != "ok":
            cause = f"{reply.get('ename')}: {reply.get('evalue')}"
            raise UserError(f"dap-proxy cannot work with this ipykernel ({cause}). Use version 6 or 7.")

    async def serve_inside(self, answer: Callable[[str, Json], Awaitable[object]]) -> None:
        """The kernel waits for each answer, so it gets one whatever happens."""
        with contextlib.suppress(OSError):
            while True:
                await anyio.wait_readable(self._line)
                if not (packet := self._line.recv(_MOST_BYTES)):
                    return
                number = result = None
                try:
                    number, question, arguments = json.loads(packet)
                    result = await answer(question, arguments)
                except Exception:
                    log.exception("The kernel's question has no answer")
                data = json.dumps([number, result]).encode()
                self._line.send(data if len(data) <= _MOST_BYTES else json.dumps([number, None]).encode())
