"""The setting that dap-proxy relies on, which is put back after each command of the user's."""

import lldb

_FORK = "target.process.follow-fork-mode"


def restore(debugger: lldb.SBDebugger) -> str:
    """What to tell the user."""
    instance = debugger.GetInstanceName()
    if debugger.GetInternalVariableValue(_FORK, instance).GetStringAtIndex(0) != "child":
        return ""
    debugger.SetInternalVariable(_FORK, "parent", instance)
    return f"dap-proxy keeps `{_FORK} parent`. Each Python child process gets a debug session of its own.\n"
