"""Times the kernel beside plain ipykernel, in turns: `python -m tests.kernel.speed [ROUNDS]`.

It prints the best time of each kind, which other work on the machine disturbs least.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.kernel.notebook import NAME, Notebook, kernel_command

# Each cell, and how often it is run in a round.
CELLS = {
    "An empty cell, there and back": ("pass", 100),
    "A cell that raises": ("1 / 0", 20),
    "A loop in Python": ("for i in range(1_000_000): pass", 5),
    "300 displays": ("for i in range(300): display(i)", 3),
    "An output of 10 MB": ("print('x' * 10_000_000)", 3),
    "A shell command": ("__import__('subprocess').run('true');", 10),
    "Importing NumPy": ("import numpy", 1),
}


def register(folder: Path) -> dict[str, Path]:
    spec = folder / "plain/share/jupyter/kernels" / NAME / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "plain", "language": "python"}))
    for name in ("gdb", "lldb"):
        kernel_command("install", "--prefix", folder / name, "--python", sys.executable, "--backend", name)
    return {name: folder / name for name in ("plain", "gdb", "lldb")}


def main(rounds: int) -> None:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        prefixes = register(Path(scratch))
        for _ in range(rounds):
            notebooks = {}
            for name, prefix in prefixes.items():
                start = time.perf_counter()
                notebooks[name] = Notebook(prefix, prefix, []).start()
                times["Start"][name].append(time.perf_counter() - start)
            for title, (code, count) in CELLS.items():
                for name, notebook in list(notebooks.items()) * count:
                    notebook.messages.clear()
                    start = time.perf_counter()
                    notebook.run(code)
                    times[title][name].append(time.perf_counter() - start)
            for notebook in notebooks.values():
                notebook.close()
    print("| Wait | ipykernel | gdb | lldb |\n|---|---|---|---|")
    for title, columns in times.items():
        print("|", title, "|", *(f"{1000 * min(each):.1f} ms |" for each in columns.values()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
