"""Many launches and mixed steps beside a CPU hog. Fails on a hang, a wrong stop, or memory that grows."""

import argparse
import contextlib
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.harness import toolchain
from tests.harness.client import SERVER, Client
from tests.harness.markers import Source
from tests.harness.story import Debug

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
ENDLESS = Source("reliability/endless.py")
# Between the end of the first fifth, when caches are full, and the end.
MOST_GROWTH_MB = 10


def megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def timing(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms"


def is_flat(early: dict[str, float], late: dict[str, float]) -> bool:
    for name in early:
        print(f"  {name}: {early[name]:.1f} MB after a fifth, {late[name]:.1f} MB at the end", flush=True)
    return all(late[name] - early[name] < MOST_GROWTH_MB for name in early)


@contextlib.contextmanager
def server(*options: str) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as folder:
        client = Client.spawn(Path(folder), [*SERVER, *options])
        try:
            yield client
        except BaseException:
            print(*client.report().values(), sep="\n", file=sys.stderr)
            raise
        finally:
            client.close()


def launches(defaults: dict[str, object], core: Path, count: int) -> bool:
    """All on one server, so that whatever a session leaks adds up."""
    seconds, memory, files = [], [], []
    with subprocess.Popen([*SERVER, "--port", "0"], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            port = int(proxy.stdout.readline().rpartition(":")[2])
            for _ in range(count):
                with contextlib.closing(Client.connect(port)) as client:
                    debug, start = Debug(client, defaults), time.monotonic()
                    debug.run_to(CORE.at("compute_call"), SIMPLE, path=[core])
                    seconds.append(time.monotonic() - start)
                    assert debug.locals()["n"] == "20"
                    debug.set_breakpoints(CORE)
                    assert (debug.finish(), debug.output()) == (0, "41 42 43\n")
                memory.append({"dap-proxy": megabytes(proxy.pid)})
                files.append(len(os.listdir(f"/proc/{proxy.pid}/fd")))
            children = Path(f"/proc/{proxy.pid}/task/{proxy.pid}/children").read_text().split()
        finally:
            proxy.terminate()
    print(f"{defaults['MIMode']}: {count} launches to a native stop, {timing(seconds)}")
    print(f"  open files: {files[count // 5]} after a fifth, {files[-1]} at the end")
    assert not children, f"processes are left: {children}"
    return is_flat(memory[count // 5], memory[-1]) and files[-1] < files[count // 5] + 10


def steps(defaults: dict[str, object], core: Path, count: int) -> bool:
    seconds, memory, chance, sides = [], [], random.Random(0), Counter()
    with server() as client:
        debug = Debug(client, defaults)
        debug.run_to(ENDLESS.at("start"), ENDLESS, path=[core])
        pids = {"dap-proxy": client.process.pid, "program": debug.pid}
        pids["debugger"] = client.family.named(debug.backend)
        for number in range(count):
            moves = [debug.step_in] * 4 + [debug.step_over] * 2
            moves += [] if debug.stop.frame.name == "<module>" else [debug.step_out]
            start = time.monotonic()
            stop = chance.choice(moves)()
            seconds.append(time.monotonic() - start)
            assert stop.reason == "step" and stop.frame.place.path in (ENDLESS.path, CORE.path), stop
            sides[stop.frame.place.path.suffix] += 1
            if number % 10 == 0:
                debug.locals()
            if number in (count // 5, count - 1):
                memory.append({name: megabytes(pid) for name, pid in pids.items()})
        assert not debug.output(None), debug.output(None)
    print(f"{debug.backend}: {count} steps, {sides['.cpp']} of them to C++, {timing(seconds)}")
    return is_flat(memory[0], memory[-1])


def main() -> int:
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    parser.add_argument("--launches", type=int, default=1000, help="for each backend (default: 1000)")
    parser.add_argument("--steps", type=int, default=10_000, help="for each backend (default: 10000)")
    parser.add_argument("--hogs", type=int, default=1, help="busy processes beside them (default: 1)")
    parser.add_argument("--backend", choices=["gdb", "lldb"], help="default: both")
    options, core, is_sound = parser.parse_args(), toolchain.extension("core", CORE), True
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with contextlib.ExitStack() as stack:
        for _ in range(options.hogs):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        for backend in [options.backend] if options.backend else ["gdb", "lldb"]:
            for part, count in ((launches, options.launches), (steps, options.steps)):
                if count:
                    is_sound &= part({"python": toolchain.PYTHON, "MIMode": backend}, core, count)
    print("No hang, and memory is flat." if is_sound else "Something leaks.")
    return not is_sound


if __name__ == "__main__":
    sys.exit(main())
