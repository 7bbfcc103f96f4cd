"""What a cell shows of crashes, hangs and C++ exceptions while debugging is off."""

import os
import re
import subprocess
import sys

import nbformat
import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.processes import Family
from tests.kernel.notebook import NAME, environment, uncoloured

CORE, ERRORS = Source("core/core.cpp"), Source("trouble/errors.cpp")

DEADLOCK = """import ctypes
mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
lock(mutex)
def announce(): print("stuck", flush=True)
__import__("threading").Timer(1, announce).start()
lock(mutex)"""


def test_a_throw_a_hang_and_a_crash(new_notebook, core, new_gate):
    throw_hang_and_crash(new_notebook([*core, toolchain.pybind11_extension("errors", ERRORS)]), new_gate())


def throw_hang_and_crash(notebook, gate):
    notebook.run(
        "import core, errors, os\ndef fall(depth):\n    return core.crash()\npassword = 'hunter2'\n!true"
    )

    python, _, origin = notebook.run("errors.buy(3)").traceback.partition("Thrown in C++ as shop::SoldOut")
    assert "RuntimeError: only 2 left" in python
    assert f"shop::buy at {ERRORS.path}:{ERRORS.at('buy').line}" in origin and "throw SoldOut" in origin
    chained = "try:\n    errors.buy(3)\nexcept RuntimeError as error:\n    raise KeyError from error"
    assert "shop::buy" in notebook.run(chained).traceback
    assert "Thrown in C++" not in notebook.run("errors.imitate()").traceback

    key = notebook.begin(
        f"gate = os.open({os.fspath(gate)!r}, os.O_RDONLY)\ncore.block(gate)\nwhile True: pass"
    )
    notebook.wait(lambda it: "blocked without" in it["content"].get("text", ""))
    notebook.manager.interrupt_kernel()
    stacks = notebook.output(key, "The interrupt has had no answer")
    assert re.search(r"demo::block at .*core.cpp:\d+\n +<module> at Cell In\[5\], line 2", stacks), stacks
    assert not re.search("/ipykernel/|Control|History", stacks), stacks
    gate.release()
    assert notebook.finish(key).reply["ename"] == "KeyboardInterrupt"

    before, crashing, after = map(notebook.begin, ("n = 4", "\n\n%pwd\nfall(n)", "5"))
    outcome = notebook.finish(crashing)
    assert (outcome.reply["ename"], outcome.reply["execution_count"]) == ("SIGSEGV", 7)
    assert "nothing is mapped at address 0x0" in outcome.reply["evalue"]
    assert re.findall(r"#\d +(.*)", outcome.traceback) == [
        f"demo::crash at {CORE.path}:{CORE.at('crash').line}",
        "fall at Cell In[1], line 3",
        "<module> at Cell In[7], line 4",
    ]
    assert outcome.traceback.endswith("> fall(n)\n       n = 4") and "hunter2" not in outcome.traceback
    # The last is aborted, or refused if it has come after the death.
    assert notebook.reply(before)["status"] == "ok" and notebook.reply(after)["status"] != "ok"
    assert notebook.family.survivors(30) == []
    assert list((notebook.folder / "tmp").iterdir()) == []


def run_notebook(tmp_path, prefix, path, *command):
    cells = map(nbformat.v4.new_code_cell, ("import core", "core.crash()", "1"))
    spec = {"name": NAME, "display_name": "Python+C++", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": spec}), tmp_path / "in.ipynb"
    )
    family = Family()
    env = environment(tmp_path, prefix, path, family)
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 1 and family.end(10) == []
    return uncoloured(done.stderr)


@pytest.mark.backend("gdb")
def test_nbconvert_fails_with_the_report(installed, core, tmp_path):
    said = run_notebook(tmp_path, installed(), core, "nbconvert", "--to=notebook", "--execute", "in.ipynb")
    assert re.search(r"CellExecutionError.*demo::crash.*Cell In\[2\], line 1", said, re.DOTALL), said


@pytest.mark.full
def test_papermill_saves_the_report(installed, core, tmp_path):
    said = run_notebook(tmp_path, installed(), core, "papermill", "in.ipynb", "out.ipynb")
    assert re.search(r"PapermillExecutionError.*demo::crash", said, re.DOTALL), said
    assert "demo::crash" in (tmp_path / "out.ipynb").read_text()


@pytest.mark.full
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import os\nos._exit(3)", "The kernel has exited with status 3."),
        ("import os\nos.kill(os.getpid(), 9)", "ended by SIGKILL. The usual cause"),
        ("import core\ncore.call_from_worker(core.crash)", "(?s)demo::crash.*MainThread.*Cell In.1., line 2"),
        ("import faulthandler, os\nfaulthandler.enable()\nos.abort()", "(?s)SIGABRT.*Cell In.1., line 3"),
        (
            "import ctypes, subprocess\n"
            "source = b'int deep(int n) { return deep(n + 1) + 1; }'\n"
            "subprocess.run('gcc -g -shared -fPIC -xc - -o deep.so'.split(), input=source)\n"
            "ctypes.CDLL('./deep.so').deep(0)",
            "(?s)stack overflow.*deep.*Cell In.1., line 4\n +> ctypes",
        ),
        ("%%time\nimport ctypes\nctypes.string_at(0)", "(?s)SIGSEGV.*Cell In.1., line 1\n +> %%time"),
    ],
)
def test_other_deaths(notebook, code, expected):
    assert re.search(expected, traceback := notebook.run(code).traceback), traceback


@pytest.mark.full
def test_a_cell_that_catches_the_interrupt_gets_no_report(notebook):
    code = "from time import sleep\ntry: print('asleep'), sleep(99)\nexcept: sleep(4)"
    notebook.output(key := notebook.begin(code), "asleep")
    notebook.manager.interrupt_kernel()
    assert notebook.finish(key).printed == "asleep\n"


@pytest.mark.full
def test_the_diagnosis_of_a_deadlock(new_notebook):
    notebook = new_notebook()
    key = notebook.begin(DEADLOCK)
    notebook.output(key, "stuck")
    notebook.manager.interrupt_kernel()
    assert re.search(r"(?si)deadlock.*Cell In\[1\], line 6", notebook.output(key, "no answer"))
    notebook.manager.shutdown_kernel(now=True)
