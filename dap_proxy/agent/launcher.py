"""A script that waits until the debugger has attached to it, and then becomes the real program.

Usage: python -I -S launcher.py launch|child ADDRESS PATH ARGV0 [ARGUMENT...]

A child that gets no session runs all the same.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys


def main() -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from dap_proxy.agent import children, environment, link

    kind, address, path, *argv = sys.argv[1:]
    role = {"role": children.role(argv, None)} if kind == "child" else {}
    _, answer = link.call(address, {"event": "hello", "holds": True, **role})
    if answer or role:
        # Python has changed these, and may have set LC_CTYPE.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
        variables = {os.fsdecode(name): os.fsdecode(value) for name, _, value in entries}
        os.execve(path, argv, variables if answer else environment.without_agent(variables))


if __name__ == "__main__":
    main()
