"""Brings the agent into an interpreter that has this folder on its PYTHONPATH, or is told to run this file.

Any Python may come across this file, and an unsupported one must live to say so: keep to syntax that 2.7 has.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_dap_proxy_agent"


def _unsupported():
    # type: () -> str
    version = ".".join(map(str, sys.version_info[:2]))
    if hasattr(sys, "pypy_version_info"):
        return "PyPy"
    if not (3, 10) <= sys.version_info[:2] <= (3, 15):
        return "Python " + version
    if sys.implementation.name != "cpython":
        return sys.implementation.name
    return "free-threaded Python " + version if "t" in sys.abiflags else ""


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


def _load(address, way):
    # type: (str, str) -> None
    if _PACKAGE not in sys.modules:
        package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
        package.__path__ = [os.path.dirname(_FOLDER)]
    # Caching the agent's own bytecode saves every later start the compiling.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        __import__(_PACKAGE + ".boot")
    finally:
        sys.dont_write_bytecode = setting
    sys.modules[_PACKAGE + ".boot"].start(address, way)


def _as_site_module():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    sys.path_importer_cache.pop(_FOLDER, None)
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        address = os.environ.get("DAP_PROXY_ADDRESS")
        if address and _unsupported():
            _refuse(address, _unsupported())
        elif address:
            _load(address, "startup")


if __name__ == "sitecustomize":
    _as_site_module()
else:
    _load(*globals()["ARGUMENTS"])
