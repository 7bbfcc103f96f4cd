"""Stands in for a kernel that is dead, and gives each request the reason."""

from collections.abc import Callable

from dap_proxy.cli.kernel.relay import Relay, Request

_INFO = {
    "status": "ok",
    "protocol_version": "5.3",
    "implementation": "dap-proxy",
    "implementation_version": "",
    "language_info": {"name": "python", "version": "", "mimetype": "text/x-python", "file_extension": ".py"},
}


def stand_in(relay: Relay, name: str, cause: str, on_shutdown: Callable[[], None]) -> None:
    error = {"ename": name, "evalue": cause, "traceback": [cause]}

    async def refuse(request: Request) -> bool:
        if request.kind == "kernel_info_request":
            relay.answer(request, relay.kernel_info or {**_INFO, "banner": cause})
        elif request.kind in ("shutdown_request", "interrupt_request"):
            relay.answer(request, {**request.content, "status": "ok"})
        elif request.kind == "debug_request":
            asked = {"request_seq": request.content.get("seq"), "command": request.content.get("command")}
            relay.answer(
                request, {"type": "response", **asked, "success": False, "message": cause, "body": {}}
            )
        else:
            if request.kind == "execute_request":
                relay.publish("error", error, request)
            relay.answer(request, {**error, "status": "error", "execution_count": 0})
        if request.kind == "shutdown_request":
            on_shutdown()
        return True

    relay.take = refuse
