"""Serves the operations of `native.debugger` on a socket."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import signal
import socket
import threading
from typing import Any

import lldb

from .frames import Lost
from .operations import Operations

_SETTINGS = {
    "target.load-script-from-symbol-file": "false",
    "target.load-cwd-lldbinit": "false",
    "plugin.symbol-locator.debuginfod.server-urls": "",
    "symbols.auto-download": "off",
    # Each of these two would read the symbols of every library as it is loaded.
    "target.preload-symbols": "false",
    "plugin.jit-loader.gdb.enable": "off",
    # Without it a value of one byte is read alone. lldb takes a reply of "+" for an acknowledgement,
    # waits for another, and kills its server.
    "target.process.disable-memory-cache": "false",
    "target.prefer-dynamic-value": "no-dynamic-values",
    "target.auto-apply-fixits": "false",
    "auto-confirm": "true",
    "use-color": "false",
}


class Server:
    """A debugger of its own keeps the program's events from lldb-dap's event thread."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._requests: collections.deque[dict[str, Any] | None] = collections.deque()
        debugger = lldb.SBDebugger.Create(False)
        debugger.SetAsync(True)
        for name, value in _SETTINGS.items():
            lldb.SBDebugger.SetInternalVariable(name, value, debugger.GetInstanceName())
        self._bell = lldb.SBBroadcaster("requests")
        debugger.GetListener().StartListeningForEvents(self._bell, 1)
        self._operations = Operations(debugger, self._send)

    def _send(self, message: dict[str, Any]) -> None:
        body = json.dumps(message, separators=(",", ":")).encode()
        with contextlib.suppress(OSError):
            self._link.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body), socket.MSG_NOSIGNAL)

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._link.makefile("rb") as stream:
            while header := stream.readline():
                stream.readline()
                request = json.loads(stream.read(int(header.partition(b":")[2])))
                if request["operation"] == "interrupt":
                    self._operations.threads.interrupt_call()
                else:
                    self._requests.append(request)
                    self._bell.BroadcastEventByType(1)
        self._operations.threads.interrupt_call()
        self._requests.append(None)
        self._bell.BroadcastEventByType(1)

    def _answer(self, request: dict[str, Any]) -> None:
        try:
            reply = {"result": self._operations.perform(request["operation"], request["arguments"])}
        except Exception as error:
            self._operations.threads.notice_death()
            reply = {"error": str(error) or type(error).__name__, "lost": isinstance(error, Lost)}
        if "id" in request:
            self._send({"id": request["id"], **reply})
        elif "error" in reply:
            self._send({"event": "failure", **reply})

    def serve(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        self._send({"event": "ready"})
        try:
            while True:
                if not self._requests:
                    self._operations.threads.process_events()
                elif request := self._requests.popleft():
                    self._answer(request)
                else:
                    return
        except Exception as error:
            self._send({"event": "failure", "error": repr(error)})
        finally:
            self._operations.detach()


def serve(fd: int) -> None:
    # lldb-server must not keep the socket open.
    os.set_inheritable(fd, False)
    # lldb would make a folder there for an expression, which it does not need and never gets to remove.
    os.environ["TMPDIR"] = os.devnull
    with contextlib.suppress(ValueError):
        # lldb-dap's output closes with the proxy, and the script has yet to detach then.
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    server = Server(socket.socket(fileno=fd))
    try:
        server.serve()
    finally:
        os._exit(0)
