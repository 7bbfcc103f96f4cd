"""`dap-proxy`: DAP on standard input and output, or on a loopback port."""

import argparse
import logging
import os
import signal
import socket
import sys

import anyio

from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import log
from dap_proxy.session.server import Server
from dap_proxy.waiting import receive_signals

USAGE = """dap-proxy [--port PORT] [--log FILE]
       dap-proxy --version
       dap-proxy run [options] SCRIPT [ARGUMENT...]
       dap-proxy stacks [options] [PID...]
       dap-proxy kernel install|remove [options]
       dap-proxy doctor [--python P] [MODULE]"""


def start_log(path: str | None) -> None:
    """The log holds the program's values and environment, so only its owner may read it."""
    log.propagate = False
    if path:
        try:
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if os.path.isfile(path):
                os.fchmod(fd, 0o600)
        except OSError as error:
            sys.exit(f"dap-proxy: the log {path} cannot be written: {error.strerror}")
        handler = logging.StreamHandler(os.fdopen(fd, "w", errors="backslashreplace"))
        handler.setFormatter(logging.Formatter("%(relativeCreated)9.1f %(process)d %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)


async def _serve(listener: socket.socket | None) -> None:
    servers: set[Server] = set()
    accepting = anyio.CancelScope()

    async def serve(stream: Stream) -> None:
        servers.add(server := Server(stream))
        await server.serve()
        servers.remove(server)

    async def on_signals() -> None:
        with receive_signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as received:
            async for number in received:
                accepting.cancel()
                for server in servers:
                    server.stop(f"dap-proxy got {signal.Signals(number).name}, and ends the debug session.")

    async with anyio.create_task_group() as outer:
        outer.start_soon(on_signals)
        async with anyio.create_task_group() as sessions:
            if listener is None:
                stream = Stream(os.dup(0), os.dup(1))
                # Nothing else may write into the protocol.
                os.dup2(2, 1)
                await serve(stream)
            with accepting:
                while listener:
                    sessions.start_soon(serve, await loopback.accept(listener))
        outer.cancel_scope.cancel()


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("dap-proxy", USAGE, "One debug session for Python and C++.")
    parser.add_argument(
        "--port", type=int, help="serve on this loopback port instead of standard input; 0 picks one"
    )
    parser.add_argument(
        "--log", metavar="FILE", help="record the conversations with the editor and both debuggers"
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    options = parser.parse_args(argv)
    if options.version:
        from importlib import metadata

        print(f"dap-proxy {metadata.version('dap-proxy')}", flush=True)
        return 0
    start_log(options.log)
    listener = None
    if options.port is not None:
        try:
            listener = loopback.listen(options.port)
        except UserError as error:
            parser.error(str(error))
        print(f"Listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    anyio.run(_serve, listener)
    return 0
