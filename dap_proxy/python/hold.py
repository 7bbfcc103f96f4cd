"""A script that waits until the debugger has attached to it, and then becomes the real program.

Usage: python -I -S hold.py ADDRESS PROGRAM [ARGUMENT...]
"""

import _signal  # type: ignore[import-not-found]
import os
import sys


def main() -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    from dap_proxy.agent.link import Link

    link = Link(sys.argv[1])
    link.send({"event": "hello", "holds": True})
    if link.receive():
        # Python has changed these, and may have set LC_CTYPE.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
        os.execve(sys.argv[2], sys.argv[2:], {name: value for name, _, value in entries})


if __name__ == "__main__":
    main()
