"""Has an interpreter with this folder on its PYTHONPATH wait until its debug session has attached to it.

Any Python may come across this file, and an unsupported one must live to say so: keep to syntax that 2.7 has.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ADDRESS = os.environ.get("DAP_PROXY_ADDRESS")
# The agent's syntax needs this version. The proxy decides about the newer ones.
_OLDEST, _OLDEST_FREE_THREADED = (3, 10), (3, 14)


def _unsupported():
    # type: () -> str
    version = ".".join(map(str, sys.version_info[:2]))
    if hasattr(sys, "pypy_version_info"):
        return "PyPy"
    if sys.version_info[:2] < _OLDEST:
        return "Python " + version
    if sys.implementation.name != "cpython":
        return sys.implementation.name
    is_too_old = "t" in sys.abiflags and sys.version_info[:2] < _OLDEST_FREE_THREADED
    return "free-threaded Python " + version if is_too_old else ""


def _refuse(address, name):
    # type: (str, str) -> None
    import json
    import socket

    hello = {"event": "hello", "unsupported": name, "executable": sys.executable}
    body = json.dumps(hello).encode()
    link = socket.socket(socket.AF_UNIX)
    if link.connect_ex("\0" + address) == 0:
        link.sendall(b"Content-Length: " + str(len(body)).encode() + b"\r\n\r\n" + body)
        link.recv(1)
    link.close()


def _greet():
    # type: () -> None
    path = os.path.join(os.path.dirname(_FOLDER), "loader.py")
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("loader", path)
    namespace = {"__name__": "loader", "__file__": path}
    exec(loader.get_code("loader"), namespace)
    namespace["load"](".handshake").on_start()  # type: ignore[operator]


def _main():
    # type: () -> None
    """Makes way for the program's own `sitecustomize`. If there is none, `site` expects the ImportError."""
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    sys.path_importer_cache.pop(_FOLDER, None)
    this = sys.modules.pop("sitecustomize")  # noqa: F841 (Python 2 empties a module that nothing refers to.)
    if _ADDRESS and _unsupported():
        _refuse(_ADDRESS.split()[0], _unsupported())
    elif _ADDRESS:
        _greet()
    __import__("sitecustomize")


_main()
