"""Stop and Restart act on the whole program, though the editor has a worker's session in front."""

import pytest

from tests.harness.children import Children
from tests.harness.markers import Source
from tests.harness.processes import wait_gone

POOL = Source("processes/pool_of_one.py")

pytestmark = pytest.mark.backend("gdb")


def stopped(child):
    child.wait_stop()
    return child


@pytest.mark.parametrize(
    ("command", "arguments"), [("terminate", {}), ("disconnect", {"terminateDebuggee": True})]
)
def test_stop(debug, new_debug, command, arguments):
    children = Children(debug, new_debug, [POOL.at("task")], stopped)
    debug.launch(POOL, breakpoints=[POOL.at("task")])
    worker = children.next()[1]

    worker.client.request(command, arguments)

    debug.wait_exit()
    wait_gone(worker.pid)
    assert debug.output() == "cleaned up\n"


def test_restart(debug, new_debug):
    children = Children(debug, new_debug, [POOL.at("task")], stopped)
    debug.launch(POOL, breakpoints=[POOL.at("task")])
    first = children.next()[1]

    first.client.request("restart", {})

    first.client.wait_event("terminated")
    second = children.next()[1]
    second.begin("continue")
    assert debug.wait_exit() == 0
    second.client.wait_event("terminated")
    assert "SIGTERM" not in second.output("console")
    assert debug.output() == "cleaned up\nworked\ncleaned up\n"
