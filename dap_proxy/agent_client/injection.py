"""Brings the agent into an interpreter that was started without it."""

import os

from dap_proxy.agent.environment import SITE
from dap_proxy.arch.assembler import Call, Slot, SlotAddress
from dap_proxy.errors import UserError
from dap_proxy.target.safety import hazard
from dap_proxy.target.target import Target

_ATTEMPTS = 200
_LOAD_SECONDS = 30


def _load(target: Target, address: str, way: str) -> Call:
    path = os.path.join(SITE, "sitecustomize.py")
    namespace = {"__name__": "", "__file__": path, "ARGUMENTS": (address, way)}
    # PyRun_SimpleString runs in `__main__`, so this binds no name.
    source = f"with open({path!a}, 'rb') as file: exec(compile(file.read(), {path!a}, 'exec'), {namespace!a})"
    return Call(target.calls.function("PyRun_SimpleString"), [f"exec({source!a}, {{}})".encode()])


def _calls(target: Target, address: str, way: str) -> list[Call]:
    function = target.calls.function
    return [
        Call(function("PyGILState_Ensure"), into=Slot(0)),
        _load(target, address, way),
        Call(function("PyGILState_Release"), [Slot(0)]),
    ]


async def on_this_thread(target: Target, tid: int, address: str) -> None:
    """For a thread that is about to run Python code."""
    await target.call(tid, _calls(target, address, "program"), alone=False, seconds=_LOAD_SECONDS)


async def on_new_thread(target: Target, address: str) -> None:
    """The new thread waits for the GIL like any other, so it does no harm to a program that is wedged.

    It also sends the main thread to the agent, so that it cannot run past breakpoints that are on their way.
    """
    native, function = target.native, target.calls.function
    for _ in range(_ATTEMPTS):
        await native.halt()
        for tid in target.process.threads():
            reason = await hazard(target, tid, between_calls=True)
            if tid not in native.parked and (reason is None or "GIL" in reason):
                # A pending call must return 0, as PyErr_Occurred does here.
                pending = await target.calls.define(
                    tid, [_load(target, address, "main thread"), Call(function("PyErr_Occurred"))]
                )
                summon = Call(function("Py_AddPendingCall"), [pending, 0])
                start = await target.calls.define(tid, _calls(target, address, "new thread"))
                create = Call(function("pthread_create"), [SlotAddress(0), 0, start, 0])
                await target.call(tid, [summon, create, Call(function("pthread_detach"), [Slot(0)])])
                await native.halt()
                return
        await target.attend(0, None, bool, 0.005)
    raise UserError("Every thread is inside the memory allocator, so only native debugging is available.")
