"""Times `dap-proxy stacks` on a job, beside `py-spy dump --native` on each of its processes.

python -m benchmarks.stacks [--py-spy PATH] [COUNT...]
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Forked after the import, so that 128 fit into memory. Each process has a gloo group and its threads.
JOB = """
import os, sys, torch, torch.distributed as dist
for _ in range(int(sys.argv[1]) - 1):
    if os.fork() == 0:
        break
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
os.write(1, b"%d\\n" % os.getpid())
os.read(0, 1)
"""
ROUNDS = 5


def seconds(commands: list[list[str]]) -> float:
    start = time.perf_counter()
    for command in commands:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(count: int, py_spy: str) -> tuple[float, float]:
    """The median times of both tools, which take turns."""
    command = [str(ROOT / ".build/frameworks/bin/python"), "-c", JOB, str(count)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as job:
        try:
            pids = [str(int(job.stdout.readline())) for _ in range(count)]
            ours = [[str(Path(sys.executable).with_name("dap-proxy")), "stacks", str(job.pid)]]
            theirs = [[py_spy, "dump", "--native", "--pid", pid] for pid in pids]
            rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS if count < 100 else 1)]
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    return statistics.median(each[0] for each in rounds), statistics.median(each[1] for each in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, 16, 128])
    parser.add_argument("--py-spy", default="py-spy")
    options = parser.parse_args()
    print("| Processes | `dap-proxy stacks` | py-spy on each | Ratio |\n|---|---|---|---|")
    for count in options.counts:
        ours, theirs = measure(count, options.py_spy)
        print(f"| {count} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
