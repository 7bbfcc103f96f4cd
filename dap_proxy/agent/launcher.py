"""A script that waits until the debugger has attached to it, and then becomes the real program.

Usage: python -I -S launcher.py launch|child ADDRESSES PATH ARGV0 [ARGUMENT...]
       python -I -S launcher.py ADDRESSES

In the second form, the session names the program. A child that gets no session runs all the same.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys


def main() -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from dap_proxy.agent import environment, handshake

    kind, addresses, path, *argv = sys.argv[1:] if sys.argv[2:] else ["launch", sys.argv[1], ""]
    role = {"role": handshake.role(argv, dict(os.environ))} if kind == "child" else {}
    answer = handshake.greet(addresses, {"launcher": True, **role})
    if answer or role:
        # Python has changed these, and may have set LC_CTYPE.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        for fd, file in answer.get("files", {}).items():
            os.dup2(os.open(file, os.O_WRONLY), int(fd))
        entries = [it.partition(b"=") for it in handshake.read_file("/proc/self/environ").split(b"\0") if it]
        variables = environment.decoded({name: value for name, _, value in entries})
        changed = {**variables, **answer.get("env", {})}
        for name, front in answer.get("front", {}).items():
            lists = filter(None, [front, variables.get(name), changed[name]])
            changed[name] = ":".join(dict.fromkeys(":".join(lists).split(":")))
        argv = answer.get("command", argv)
        variables = {name: value for name, value in changed.items() if value is not None}
        os.execve(path or argv[0], argv, variables if answer else environment.without_agent(variables))


if __name__ == "__main__":
    main()
