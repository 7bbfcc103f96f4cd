"""What scripts/check-yama runs in its guest: `python -m tests.under_yama CORE_FOLDER BACKEND...`."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dap_proxy.process.procfs import yama_scope
from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import Client
from tests.harness.markers import Source
from tests.harness.story import Debug

CORE = Source("core/core.cpp")
FAMILY = Source("processes/family.py")


def check(core: Path, backend: str, sessions: contextlib.ExitStack) -> None:
    def new_debug() -> Debug:
        client = sessions.enter_context(contextlib.closing(Client.spawn(Path(tempfile.mkdtemp()))))
        return Debug(client, {"python": toolchain.PYTHON, "MIMode": backend})

    # In an emulator a server takes longer to start than a child waits for one.
    debug, spare = new_debug(), new_debug()
    spare.initialize()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        debug.initialize()
        refusal = debug.client.refusal("attach", debug.configuration(python=None, processId=stranger.pid))
    assert "ptrace_scope is 1" in refusal, refusal
    print(f"{backend}: Yama refuses a process that has not allowed the debugger", flush=True)

    debug.client.wait_event("initialized")
    children = Children(debug, lambda: spare, [CORE.at("compute_call")], each_stop(Debug.places))
    debug.launch(FAMILY, "fork", path=[core], breakpoints=[CORE.at("init"), CORE.at("compute_call")])
    debug.wait_stop()
    print(f"{backend}: a launch stops at {debug.stop.where}", flush=True)
    assert debug.finish() == 0
    ((_, stops),) = children.all()
    assert [stop[:2] for stop in stops] == [["core.cpp:compute_call", "family.py:work"]], stops
    assert "child 41" in debug.output()
    print(f"{backend}: its forked child stops at {stops[0]}", flush=True)


def main(core: str, *backends: str) -> None:
    if core == "build":
        print(toolchain.extension("core", CORE))
        return
    print(f"Linux {os.uname().release}, ptrace_scope {yama_scope()}, user {os.geteuid()}", flush=True)
    assert yama_scope() == 1 and os.geteuid()
    for backend in backends:
        with contextlib.ExitStack() as sessions:
            check(Path(core), backend, sessions)


if __name__ == "__main__":
    main(*sys.argv[1:])
