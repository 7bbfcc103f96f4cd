"""Processes in namespaces of their own, and processes whose files have been replaced since they started."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from dap_proxy.arch import cpu
from dap_proxy.process import procfs
from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import SERVER, TIMEOUT
from tests.harness.markers import PROGRAMS, Source

SOURCE = Source("breakpoints/rebuilt.cpp")
CODE = "import ctypes, sys; work = ctypes.CDLL(sys.argv[1]).work; print(flush=True); input(); print(work(20))"
CORE, SIMPLE = Source("core/core.cpp"), Source("core/simple.py")
SERVICE, FAMILY = Source("processes/service.py"), Source("processes/family.py")
LOADER = Path(cpu.LOADER).resolve()
# Without any capability, as most users run it.
PLAIN_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def sandbox(python, *mounts):
    """The command of a Python that has all namespaces to itself, and sees none of dap-proxy's files."""
    folders = ["/usr", "/lib", "/lib64", python.resolve().parents[1]]
    binds = [word for folder in folders for word in ("--ro-bind-try", folder, folder)]
    extra = [word for ours, theirs in mounts for word in ("--ro-bind", ours, theirs)]
    options = ["--unshare-all", "--die-with-parent", "--clearenv", "--setenv", "PYTHONPATH", "/built"]
    return [toolchain.tool("bwrap"), *options, "--dev", "/dev", *binds, *extra, python.resolve()]


def copy_of(path, folder):
    return Path(shutil.copy(path, folder))


@contextlib.contextmanager
def service(*command, **options):
    """Gives the process, and the pid of the Python in it once that waits for input."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **streams, **options) as process:
        try:
            assert process.stdout.readline().startswith("blocked")
            yield process, procfs.with_descendants([process.pid], procfs.parents())[-1]
        finally:
            process.kill()


def serve_one_turn(debug, process, pid, **keys):
    breakpoints = [SERVICE.at("work"), CORE.at("compute_call")]
    debug.start("attach", debug.configuration(python=None, processId=pid, **keys), breakpoints)
    debug.pause()
    assert debug.places()[1:] == ["core.cpp:block", "service.py:native", "service.py:wait"]
    assert debug.locals(next(it for it in debug.frames() if it.where == "core.cpp:block"))["fd"] == "0"
    debug.begin("continue")
    print(file=process.stdin, flush=True)

    assert debug.wait_stop().frame.place == SERVICE.at("work")
    assert debug.evaluate("n + 1") == "21"
    assert debug.resume().where == "core.cpp:compute_call"
    assert debug.evaluate("n * 2", "work") == "40"
    debug.client.request("disconnect", {})
    assert process.communicate(timeout=TIMEOUT)[0] == "result 41\n"


def test_attach_reads_the_library_that_the_process_has_mapped(debug, tmp_path):
    ours = shutil.copy(toolchain.library("rebuilt", SOURCE) / "librebuilt.so", tmp_path)
    theirs = toolchain.library("second", SOURCE, flags=["-DSECOND_BUILD"]) / "libsecond.so"
    script = 'mount --bind "$1" "$2" && exec "$3" -c "$4" "$2"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([*command, theirs, ours, toolchain.PYTHON, CODE], **streams) as process:
        try:
            process.stdout.readline()
            debug.start(
                "attach", debug.configuration(python=None, processId=process.pid), [SOURCE.at("work")]
            )
            print(file=process.stdin, flush=True)

            assert debug.wait_stop().where == "rebuilt.cpp:work"
            assert debug.locals()["sum"] == "21"
            assert "padding" in debug.locals()

            debug.client.request("disconnect", {})
            assert process.communicate(timeout=TIMEOUT)[0] == "42\n"
        finally:
            process.kill()


@pytest.mark.parametrize("version", ["3.14", full("3.10")])
def test_attach_and_stacks_across_all_namespaces(debug, tmp_path, version):
    python = toolchain.interpreter(version)
    mounts = [(toolchain.extension("core", CORE, python=python), "/built"), (SERVICE.path.parent, "/app")]
    command = sandbox(python, *mounts, (copy_of(LOADER, tmp_path), LOADER))

    with service(*command, "/app/service.py", "block", "1") as (process, pid):
        report = json.loads(toolchain.run(*SERVER, "stacks", "--json", str(pid)))
        assert "/app/service.py" in json.dumps(report["processes"][0]["threads"])

        serve_one_turn(debug, process, pid, sourceFileMap={"/app": str(SERVICE.path.parent)})


def test_launch_through_bubblewrap_by_a_user_who_is_not_root(new_debug, core, tmp_path):
    debug = new_debug(command=["unshare", "--map-user=1000", "--map-group=1000", *SERVER])
    mounts = [(core[0], "/built"), (PROGRAMS, PROGRAMS), (copy_of(LOADER, tmp_path), LOADER)]
    debug.run_to(SIMPLE.at("first"), SIMPLE, python=sandbox(toolchain.PYTHON, *mounts))

    assert debug.evaluate(f"__import__('os').path.exists({str(toolchain.ROOT / 'dap_proxy')!r})") == "False"
    assert debug.evaluate("__import__('os').getpid()") == "2"
    assert "only forked ones can be debugged" in debug.output("console")
    assert debug.step_in().where == "core.cpp:compute"
    assert debug.places() == ["core.cpp:compute", "simple.py:first", "simple.py:main"]
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(SIMPLE, path=core)


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("how", ["fork", full("run")])
def test_launch_through_a_script_that_calls_unshare_follows_children(debug, new_debug, core, tmp_path, how):
    script = tmp_path / "apart"
    options = "--map-root-user --net --pid --fork --mount-proc"
    script.write_text(f'#!/bin/sh\nunshare {options} {toolchain.PYTHON} "$@"\n')
    script.chmod(0o755)
    both = [FAMILY.at("work"), CORE.at("compute_call")]
    children = Children(debug, new_debug, both, each_stop(lambda child: child.stop.where))
    debug.launch(FAMILY, how, python=script, path=core)

    assert debug.wait_exit() == 0
    assert children.next()[1] == ["family.py:work", "core.cpp:compute_call"]


@pytest.mark.backend("gdb")
def test_a_wrapper_with_privileges_runs_untraced(debug, core, tmp_path):
    shell = copy_of("/bin/sh", tmp_path)
    shell.chmod(0o4755)
    python = [shell, "-c", f'grep TracerPid /proc/$$/status; exec {toolchain.PYTHON} "$@"', "sh"]
    debug.run_to(SIMPLE.at("first"), SIMPLE, python=python, path=core)

    assert debug.output() == "TracerPid:\t0\n"
    assert debug.finish() == 0


def test_attach_after_an_upgrade_has_replaced_the_interpreter_and_the_c_library(new_debug, tmp_path):
    python = toolchain.interpreter("3.12")
    originals = [
        python.resolve().parents[1] / "lib/libpython3.12.so.1.0",
        LOADER.with_name("libc.so.6"),
        LOADER,
    ]
    copies = [copy_of(each, tmp_path) for each in originals if each.exists()]
    environment = {"PYTHONPATH": str(toolchain.extension("core", CORE, python=python))}
    command = [*PLAIN_USER, copies[-1], "--inhibit-rpath", "", "--library-path", tmp_path, python]

    with service(*command, SERVICE, "block", "1", env=environment) as (process, pid):
        for each in copies:
            each.unlink()
            shutil.copy(LOADER.with_name("libm.so.6"), each)
        assert "libc.so.6 (deleted)" in Path(f"/proc/{pid}/maps").read_text()

        serve_one_turn(new_debug(command=[*PLAIN_USER, *SERVER]), process, pid)
