"""PyTorch's DataLoader workers and torchrun's ranks, each in a session of its own."""

import re
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.markers import Source
from tests.harness.processes import descendants

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]

LOADER = Source("frameworks/loader.py")
RANKS = Source("frameworks/ranks.py")
EXTENSION = Source("core/core.cpp")
RAND = "torch::autograd::THPVariable_rand"
SLOW = 180


def launch(debug, *arguments, **keys):
    debug.launch(*arguments, python=toolchain.frameworks_python(), **keys)
    assert debug.wait_exit(SLOW) == 0


def test_dataloader_workers(debug, new_debug):
    def look(worker):
        return worker.stop.frame.name, worker.evaluate("index", "__getitem__")

    children = Children(debug, new_debug, [LOADER.at("item"), RAND], each_stop(look, SLOW))
    launch(debug, LOADER, "2", breakpoints=[LOADER.at("item"), RAND])

    assert sorted(children.all()) == [
        (f"DataLoader worker {n}", [("__getitem__", str(n)), (RAND, str(n))]) for n in range(2)
    ]
    assert debug.output() == "batches 2\n"


def test_torchrun_ranks(debug, new_debug):
    def look(rank):
        return rank.stop.frame.name, rank.evaluate("rank", "<module>")

    children = Children(debug, new_debug, [RANKS.at("rand"), RAND], each_stop(look, SLOW))
    options = ["--nproc-per-node", "2", "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun = toolchain.frameworks_python().with_name("torchrun")
    launch(
        debug,
        torchrun,
        *options,
        "--local-addr",
        "127.0.0.1",
        RANKS,
        env={"GLOO_SOCKET_IFNAME": "lo"},
        breakpoints=[RANKS.at("rand"), RAND],
    )

    assert sorted(children.all()) == [(f"rank {n}", [("<module>", str(n)), (RAND, str(n))]) for n in range(2)]
    assert sorted(debug.output().splitlines()) == ["rank 0 has 3.0", "rank 1 has 3.0"]


def megabytes(pid):
    """The memory that the process shares with no file."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def test_sixteen_workers_load_no_symbols(debug, new_debug, core):
    """No worker hits either native breakpoint. Placing the one on a line takes debug information."""
    unhit = ["at::native::convolution", EXTENSION.at("compute_call")]
    code = f"import core, runpy; runpy.run_path({str(LOADER.path)!r})"
    children = Children(debug, new_debug, [*unhit, LOADER.at("item")])
    debug.launch(
        None,
        "16",
        code=code,
        python=toolchain.frameworks_python(),
        path=core,
        breakpoints=[*unhit, LOADER.at("item")],
    )
    workers = [children.next(SLOW)[1] for _ in range(16)]

    costs = []
    for worker in workers:
        assert worker.wait_stop(SLOW).where == "loader.py:item"
        placed = {each["id"]: each["verified"] for each in worker.breakpoints.values()}
        placed |= {
            e["breakpoint"]["id"]: e["breakpoint"]["verified"] for e in worker.client.events("breakpoint")
        }
        assert list(placed.values()) == [True] * 3
        server = worker.client.process.pid
        assert "load_symbols" not in worker.client.files["server log"].read_text()
        costs.append((megabytes(server), sum(map(megabytes, descendants(server)))))
    print(f"MB for each worker's server and its {debug.backend}: {costs}")
    for worker in workers:
        worker.begin("continue")
    assert debug.wait_exit(SLOW) == 0
    assert debug.output() == "batches 16\n"
    assert max(server for server, _ in costs) < 50
    assert max(debugger for _, debugger in costs) < 130
