"""The settings that dap-proxy relies on, which are put back after each command of the user's.

Looking at gdb's state afterwards also catches abbreviations, aliases and files that a command sources.
"""

from __future__ import annotations

import re

import gdb

_CHILDREN = "Each Python child process gets a debug session of its own."
_RUNNING = "dap-proxy decides which threads run."
_REASONS = {
    "follow-fork-mode": _CHILDREN,
    "detach-on-fork": _CHILDREN,
    "follow-exec-mode": _CHILDREN,
    "non-stop": _RUNNING,
    "mi-async": _RUNNING,
    "scheduler-locking": _RUNNING,
    "schedule-multiple": _RUNNING,
    "stop-on-solib-events": "dap-proxy follows the loading of libraries by itself.",
    "confirm": "Nobody could answer gdb's questions.",
}
_SIGNALS = "Steps and crash reports need it, and a signal that the program handles still reaches the program."


def state(signals: list[str]) -> dict[str, list[str]]:
    """For each setting, the command that gives it its present value, and why it must keep that."""
    found = {}
    for name, reason in _REASONS.items():
        value = gdb.parameter(name)
        word = ("on" if value else "off") if isinstance(value, bool) else value
        found[name] = [f"set {name} {word}", reason]
    for name in signals:
        # gdb 18 gives the table in the form of MI records, with escaped tabs.
        row = re.findall(
            "Yes|No", (gdb.execute(f"info signals {name}", to_string=True) or "").partition(name)[2]
        )
        flags = [
            flag if row[at] == "Yes" else f"no{flag}" for at, flag in enumerate(("stop", "print", "pass"))
        ]
        found[name] = [f"handle {name} {' '.join(flags)}", _SIGNALS]
    return found


def restore(before: dict[str, list[str]], signals: list[str]) -> str:
    """What to tell the user."""
    now = state(signals)
    changed = [before[name] for name in before if before[name] != now[name]]
    for command, _ in changed:
        gdb.execute(command, to_string=True)
    return "".join(f"dap-proxy keeps `{command}`. {reason}\n" for command, reason in changed)
