"""How a new process announces itself to a session, and waits until it is debugged or left alone."""

from __future__ import annotations

import _thread
import posix
import sys

from .connection import Connection
from .environment import ADDRESS, SITE, UNBUFFERED, decoded, encoded, without_agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .connection import Json

_PR_SET_PTRACER = 0x59616D61


def read_file(path: str) -> bytes:
    """Empty if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _admit_debugger(proxy: int) -> None:
    """Under Yama only an ancestor may attach, or a descendant of the process that is named here."""
    is_restricted = read_file("/proc/sys/kernel/yama/ptrace_scope") == b"1\n"
    if is_restricted and b"\nTracerPid:\t0\n" in read_file("/proc/self/status"):
        try:
            import _ctypes
        except ImportError:
            return
        raw: Any = _ctypes
        raw.call_function(raw.dlsym(raw.dlopen(None), "prctl"), (_PR_SET_PTRACER, proxy, 0, 0, 0))


def greet(addresses: str, hello: Json) -> Json:
    """Waits for the nearest session that is still there. Its answer is empty unless it takes the process."""
    waiting = addresses.split()
    while waiting:
        try:
            connection = Connection(waiting.pop(0))
        except OSError:
            continue
        try:
            _admit_debugger(connection.peer)
            answer = connection.exchange({"event": "hello", "tid": _thread.get_native_id(), **hello}) or {}
        finally:
            connection.close()
        if "redirect" not in answer:
            return answer
        waiting = [answer["redirect"]]
    return {}


def hide_variables() -> None:
    """Takes the agent's variables out of `os.environ`. The C library keeps them, for child processes."""
    # This very dict is behind `os.environ`.
    visible = sys.modules["posix"].environ
    clean = encoded(without_agent(decoded(visible)))
    if clean.get(b"PYTHONUNBUFFERED") == UNBUFFERED.encode():
        del clean[b"PYTHONUNBUFFERED"]
    for name in visible.keys() - clean.keys():
        del visible[name]
    visible.update(clean)
    # With -S, no `sitecustomize` has taken it out.
    if SITE in sys.path:
        sys.path.remove(SITE)


def on_start() -> None:
    """Runs in place of `sitecustomize`."""
    environment = decoded(posix.environ)
    hide_variables()
    greet(environment[ADDRESS], {"argv": sys.orig_argv, "role": role(sys.orig_argv, environment)})


def _is_own_rank(rank: str) -> bool:
    """The processes that a rank starts inherit its variable."""
    return f"RANK={rank}".encode() not in read_file(f"/proc/{posix.getppid()}/environ").split(b"\0")


def role(argv: list[str], environment: dict[str, str]) -> str:
    """A name for a new process that tells it from its siblings."""
    command = " ".join(argv[1:])
    if "multiprocessing.resource_tracker" in command or "loky.backend.resource_tracker" in command:
        return "resource tracker"
    if "multiprocessing.forkserver" in command:
        return "fork server"
    if "multiprocessing.spawn" in command or "loky.backend.popen_loky" in command:
        return "worker"
    if "exec(eval(sys.stdin.readline()))" in command:
        return "pytest worker" if "PYTEST_VERSION" in environment else "worker"
    if "RANK" in environment and _is_own_rank(environment["RANK"]):
        return f"rank {environment['RANK']}"
    words = [word for word in argv[1:] if not word.startswith("-")]
    return words[0].rpartition("/")[2] if words and "-c" not in argv else "python"


def role_after_fork(process: Any) -> str:
    """`process` is multiprocessing's object for the child, or None."""
    if process is None:
        command = " ".join(sys.orig_argv[1:])
        return "worker" if "multiprocessing.forkserver" in command else "fork"
    target = getattr(process, "_target", None)
    if getattr(target, "__module__", None) != "torch.utils.data._utils.worker":
        return str(process.name)
    names = getattr(getattr(target, "__code__", None), "co_varnames", ())
    return f"DataLoader worker {dict(zip(names, process._args, strict=False)).get('worker_id', process.name)}"
