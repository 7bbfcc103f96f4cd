"""Tells the agent's use of the interpreter and of the C library from the program's."""

from dap_proxy.inspection.stacks import python_frames
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target


def is_agents_work(target: Target, tid: int, address: int) -> bool:
    """Whether a thread has come to a breakpoint in the runtime on the agent's behalf."""
    if kind_of(target.libraries.at(address)) not in (Kind.INTERPRETER, Kind.SYSTEM):
        return False
    # The agent's frames are of the interpreter's kind. It calls the standard library, and never user code.
    kinds = (frame.kind for frame in python_frames(target, tid))
    return next((kind for kind in kinds if kind is not Kind.GLUE), None) is Kind.INTERPRETER
