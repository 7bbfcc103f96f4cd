"""Finds the process of an attach."""

import anyio.abc

from dap_proxy.agent_client.debugpy_adapter import ListeningDebugpy
from dap_proxy.errors import UserError
from dap_proxy.session.config import Config


async def find_process(config: Config, tasks: anyio.abc.TaskGroup) -> tuple[int, ListeningDebugpy | None]:
    """Its pid, and the debugpy that holds it, if any."""
    if address := config["connect"]:
        port = config.number("connect.port", address["port"])
        listening = ListeningDebugpy(address.get("host") or "127.0.0.1", port)
        return await listening.find_pid(tasks), listening
    if config["processId"] is None:
        raise UserError('An attach needs one of "processId", "connect" and "coreDumpPath".')
    return config.number("processId", config["processId"]), None
