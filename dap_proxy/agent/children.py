"""Keeps the agent's variables out of the program's sight, and hands them to the processes that it starts."""

import _posixsubprocess
import ctypes
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .environment import ADDRESS, UNBUFFERED, is_isolated, with_agent, without_agent

# The address for a child process and the address for an exec of this one. None leaves them alone.
Addresses = Callable[[], tuple[str | None, str | None]]


def _parse(entries: Iterable[bytes]) -> dict[str, str]:
    return {name: value for name, _, value in (os.fsdecode(entry).partition("=") for entry in entries)}


def _current() -> dict[str, str]:
    """The C library's environment, which native code may have changed without `os.environ` knowing."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    return _parse(itertools.takewhile(bool, (entries[index] for index in itertools.count())))


def _text(environment: Mapping[Any, Any] | None) -> dict[str, str]:
    if environment is None:
        return _current()
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}


def hide(address: str | None) -> None:
    """Takes the variables out of `os.environ`. With an address, `os.system` and native code pass them on."""
    clean = without_agent(dict(os.environ))
    passed = with_agent(clean, address) if address else {}
    for name in (ADDRESS, "PYTHONPATH"):
        if name in clean:
            os.environ[name] = clean[name]
        else:
            os.environ.pop(name, None)
            os.unsetenv(name)
        if name in passed:
            os.putenv(name, passed[name])
    if os.environ.get("PYTHONUNBUFFERED") == UNBUFFERED:
        del os.environ["PYTHONUNBUFFERED"]
        os.putenv("PYTHONUNBUFFERED", UNBUFFERED)


def _held(
    hold: list[str], address: str, paths: Iterable[Any], argv: Sequence[Any] | None
) -> list[str] | None:
    """For a Python that will not look at PYTHONPATH, a command that waits for the debugger and becomes it."""
    words = [os.fsdecode(word) for word in argv or ()]
    if not is_isolated(words[1:]):
        return None
    path = next((os.fsdecode(each) for each in paths if os.access(each, os.X_OK)), "")
    is_python = os.path.isabs(path) and os.path.basename(path).rstrip("0123456789.") == "python"
    return [*hold, "child", address, path, *words] if is_python and os.access(hold[-1], os.R_OK) else None


def follow(addresses: Addresses, hold: Callable[[], list[str]]) -> None:
    """Covers children that are given an environment of their own, or that ignore it."""
    fork_exec: Any = _posixsubprocess.fork_exec
    execv, execve = os.execv, os.execve

    def following_fork_exec(*arguments: Any) -> Any:
        if address := addresses()[0]:
            environment = with_agent(_current() if arguments[5] is None else _parse(arguments[5]), address)
            entries = [os.fsencode(f"{name}={value}") for name, value in environment.items()]
            arguments = (*arguments[:5], entries, *arguments[6:])
            if command := _held(hold(), address, arguments[1], arguments[0]):
                arguments = (command, (os.fsencode(command[0]),), *arguments[2:])
        return fork_exec(*arguments)

    def following(function: Any, which: int) -> Any:
        def call(path: Any, argv: Any, env: Any, **options: Any) -> Any:
            address = addresses()[which]
            if address and function is not execve and (command := _held(hold(), address, [path], argv)):
                path, argv = command[0], command
            return function(path, argv, with_agent(_text(env), address) if address else env, **options)

        return call

    def following_execv(path: Any, argv: Any) -> Any:
        address = addresses()[1]
        return execve(path, argv, with_agent(_current(), address)) if address else execv(path, argv)

    vars(_posixsubprocess)["fork_exec"] = following_fork_exec
    if getattr(sys.modules.get("subprocess"), "_fork_exec", None) is fork_exec:
        vars(sys.modules["subprocess"])["_fork_exec"] = following_fork_exec
    vars(os).update(
        posix_spawn=following(os.posix_spawn, 0),
        posix_spawnp=following(os.posix_spawnp, 0),
        execve=following(execve, 1),
        execv=following_execv,
    )


def _loader_worker(process: Any) -> str | None:
    target = getattr(process, "_target", None)
    if getattr(target, "__module__", None) != "torch.utils.data._utils.worker":
        return None
    names = getattr(getattr(target, "__code__", None), "co_varnames", ())
    arguments = dict(zip(names, process._args, strict=False))
    return f"DataLoader worker {arguments.get('worker_id', process.name)}"


def _is_own_rank() -> bool:
    """The processes that a rank starts inherit its variable."""
    try:
        with open(f"/proc/{os.getppid()}/environ", "rb") as file:
            inherited = _parse(file.read().split(b"\0")).get("RANK")
    except OSError:
        inherited = None
    return os.environ["RANK"] != inherited


def role(argv: list[str], forked_in: Any) -> str:
    """A name for this process that tells it from its siblings."""
    frame = forked_in
    while frame is not None:
        if (
            frame.f_code.co_name == "_launch"
            and (process := frame.f_locals.get("process_obj"))
            and "multiprocessing" in frame.f_code.co_filename
        ):
            return _loader_worker(process) or str(process.name)
        frame = frame.f_back
    command = " ".join(argv[1:])
    if "multiprocessing.resource_tracker" in command:
        return "resource tracker"
    if "multiprocessing.forkserver" in command:
        return "worker" if forked_in else "fork server"
    if "multiprocessing.spawn" in command:
        return "worker"
    if "exec(eval(sys.stdin.readline()))" in command and not forked_in:
        return "pytest worker" if "PYTEST_VERSION" in os.environ else "worker"
    if forked_in:
        return "fork"
    if "RANK" in os.environ and _is_own_rank():
        return f"rank {os.environ['RANK']}"
    words = [word for word in argv[1:] if not word.startswith("-")]
    return os.path.basename(words[0]) if words and "-c" not in argv else "python"
