"""Finds the process of an attach."""

import contextlib
import socket

import anyio.abc

from dap_proxy.agent_client import debugpy_adapter
from dap_proxy.agent_client.debugpy_adapter import Debugpy
from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.session.config import Config
from dap_proxy.session.editor import Editor


async def find_process(
    config: Config, editor: Editor, tasks: anyio.abc.TaskGroup
) -> tuple[int, Debugpy | None]:
    """Its pid, and the debugpy that holds it, if any."""
    if config["connect"]:
        assert config.debugpy
        return await config.debugpy.find_pid(tasks), config.debugpy
    if config["processId"] is not None:
        return config.number("processId", config["processId"]), None
    if config["listen"]:
        return await _await_debugpy(config.address("listen")[1], editor, tasks)
    raise UserError('An attach needs one of "processId", "connect", "listen" and "coreDumpPath".')


async def _await_debugpy(port: int, editor: Editor, tasks: anyio.abc.TaskGroup) -> tuple[int, Debugpy]:
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(loopback.listen(port))
        editor.say(f'Waiting for the program to call debugpy.connect(("127.0.0.1", {port})).\n')
        first = await debugpy_adapter.accept(listener)
        pid = await first.find_pid(tasks)
        stack.pop_all()
    tasks.start_soon(_release_others, listener, tasks)
    return pid, first


async def _release_others(listener: socket.socket, tasks: anyio.abc.TaskGroup) -> None:
    """Further processes that connect, such as workers that import the main module, must not wait."""
    with listener:
        while True:
            with contextlib.suppress(UserError):
                other = await debugpy_adapter.accept(listener)
                await other.find_pid(tasks)
                other.let_go()
