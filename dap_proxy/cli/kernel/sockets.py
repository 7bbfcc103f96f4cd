"""The ZeroMQ sockets: the connection file's, which face the front ends, and the private ones to ipykernel."""

import asyncio
import ipaddress
import json
import os
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import zmq
import zmq.backend

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json

Context = zmq.Context[zmq.Socket[bytes]]

_CHANNELS = ("shell", "control", "stdin", "iopub", "hb")
_EVENTS, _POLLIN, _MORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.SNDMORE)
_LINGER_MS, _RECONNECT_MS = 1000, 10
# A Unix socket's path has at most 107 bytes, of which our own names take 30.
_LONGEST_FOLDER = 70
# Output that has gathered while this process was busy comes in one burst, and must not be dropped for that.
_MOST_UNSENT = 100_000


def read_connection(path: str) -> Json:
    try:
        info = {"transport": "tcp", "ip": "127.0.0.1", "signature_scheme": "hmac-sha256", "key": ""}
        info |= json.loads(Path(path).read_bytes())
        if not all(int(info[f"{name}_port"]) > 0 for name in _CHANNELS):
            raise ValueError("a port is 0")
        host = "127.0.0.1" if info["ip"] == "localhost" else info["ip"]
        is_local = info["transport"] == "ipc" or ipaddress.ip_address(host).is_loopback
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is no connection file: {error!r}. Let Jupyter start the kernel.") from error
    if not is_local:
        raise UserError(
            f"The kernel listens on this machine only, and not at {host}. Leave KernelManager.ip at "
            "127.0.0.1, and reach it through the Jupyter server or an ssh tunnel."
        )
    return {**info, "ip": host}


def _address(info: Json, channel: str) -> str:
    separator = "-" if info["transport"] == "ipc" else ":"
    return f"{info['transport']}://{info['ip']}{separator}{info[f'{channel}_port']}"


class Link:
    """A socket in the event loop. Unlike those of zmq.asyncio, it makes no future for each message."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self._readable = asyncio.Event()
        asyncio.get_running_loop().add_reader(socket.fileno(), self._poll)

    def _poll(self) -> bool:
        """The descriptor tells only of changes, and any use of the socket may swallow one."""
        events: Any = self._socket.get(_EVENTS)
        if events & _POLLIN:
            self._readable.set()
        return bool(events & _POLLIN)

    async def receive(self) -> list[Any]:
        """Gives bytes, but a long frame as it is, so that passing it on copies nothing."""
        while not self._poll():
            self._readable.clear()
            await self._readable.wait()
        frames = [self._socket.recv(copy=False)]
        while frames[-1].more:
            frames.append(self._socket.recv(copy=False))
        return [each.bytes if len(each) < zmq.COPY_THRESHOLD else each for each in frames]

    def send(self, frames: list[bytes]) -> None:
        """It never waits: an inner socket has no limit, and an outer one drops what is over its own."""
        send: Any = zmq.backend.Socket.send
        for frame in frames[:-1]:
            send(self._socket, frame, _MORE)
        send(self._socket, frames[-1])
        self._poll()


class Outer:
    def __init__(self, context: Context, info: Json) -> None:
        self._context, self._info = context, info
        self.shell, self.control, self.stdin = (Link(self._bind(zmq.ROUTER, name)) for name in _CHANNELS[:3])
        self.iopub = Link(self._bind(zmq.XPUB, "iopub"))
        # libzmq answers heartbeats by itself, whatever this process and the kernel are doing.
        self._context = zmq.Context()
        threading.Thread(target=zmq.proxy, args=[self._bind(zmq.ROUTER, "hb")] * 2, daemon=True).start()

    def _bind(self, kind: int, channel: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.linger, socket.sndhwm = _LINGER_MS, _MOST_UNSENT
        if kind == zmq.XPUB:
            socket.xpub_verbose = True
        else:
            # A front end that reconnects keeps its identity.
            socket.router_handover = True
        if secret := self._info.get("curve_secretkey"):
            socket.curve_secretkey, socket.curve_server = secret.encode(), True
        try:
            socket.bind(address := _address(self._info, channel))
        except zmq.ZMQError as error:
            socket.close()
            raise UserError(f"The kernel cannot listen at {address}: {error}. Start it again.") from error
        return socket


class Inner:
    """Unix sockets in a folder that only the user can enter."""

    def __init__(self, context: Context, outer: Json) -> None:
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self._folder = tempfile.mkdtemp(prefix="dap-proxy-", dir=None if is_short else "/tmp")
        # With the same key, messages pass both ways as they were signed.
        info = {name: outer[name] for name in ("key", "signature_scheme")}
        info |= {"transport": "ipc", "ip": f"{self._folder}/kernel"}
        info |= {f"{name}_port": number for number, name in enumerate(_CHANNELS, 1)}
        self.connection_file = f"{self._folder}/kernel.json"
        Path(self.connection_file).write_text(json.dumps(info))

        def connect(channel: str) -> Link:
            socket = context.socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
            # ipykernel asks for input at the identity that the cell came from.
            socket.identity = b"dap-proxy"
            socket.linger, socket.hwm, socket.reconnect_ivl = 0, 0, _RECONNECT_MS
            if channel == "iopub":
                socket.subscribe(b"")
            socket.connect(_address(info, channel))
            return Link(socket)

        self.shell, self.control, self.stdin, self.iopub = map(connect, _CHANNELS[:4])

    def hide(self) -> None:
        """The connections outlive their names. Nobody else can connect then, and a kill leaves no key."""
        shutil.rmtree(self._folder, ignore_errors=True)
