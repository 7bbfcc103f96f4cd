"""Brings the agent into an interpreter that has this folder on its PYTHONPATH, or is told to run this file.

Any Python may come across this file, and an unsupported one must live to say so: keep to syntax that 2.7 has.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_dap_proxy_agent"
_WAIT_SECONDS = 10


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


def _is_importing_standard_module():
    # type: () -> bool
    frame = sys._getframe().f_back
    while frame is not None:
        name = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name == "<module>" and name in sys.stdlib_module_names:
            return True
        frame = frame.f_back
    return False


def _load(address, way):
    # type: (str, str) -> None
    import _thread

    # `threading` takes the thread that first imports it for the main one.
    if way == "new thread" and "threading" not in sys.modules:
        return
    if way == "main thread" and _is_importing_standard_module():
        # debugpy may need that module whole. Another thread can wait for it, and this one cannot.
        __import__("threading")
        _thread.start_new_thread(_load, (address, "new thread"))
        return
    package = type(sys)(_PACKAGE)
    vars(package).update(__path__=[os.path.dirname(_FOLDER)], lock=_thread.RLock())
    lock = sys.modules.setdefault(_PACKAGE, package).lock
    # An attach sends two threads here. The second waits until the first has the breakpoints, but not for
    # ever: it may be in the middle of an import that the first needs.
    if not lock.acquire(timeout=_WAIT_SECONDS):
        return
    try:
        if _PACKAGE + ".boot" not in sys.modules:
            with __import__(_PACKAGE + ".loading").loading.StandardModules():
                __import__(_PACKAGE + ".boot")
        sys.modules[_PACKAGE + ".boot"].start(address, way != "program")
    finally:
        lock.release()


def _as_site_module():
    # type: () -> None
    """Makes way for the program's own `sitecustomize`. If there is none, `site` expects the ImportError."""
    this = sys.modules.pop("sitecustomize")  # noqa: F841 (Python 2 empties a module that nothing refers to.)
    try:
        __import__("sitecustomize")
    finally:
        address = os.environ.get("DAP_PROXY_ADDRESS")
        if address and _unsupported():
            _refuse(address, _unsupported())
        elif address:
            _load(address, "startup")


if _FOLDER in sys.path:
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    sys.path_importer_cache.pop(_FOLDER, None)
if __name__ == "sitecustomize":
    _as_site_module()
else:
    _load(*globals()["ARGUMENTS"])
