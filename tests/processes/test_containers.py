"""A process whose mount namespace has other files than ours at the same paths."""

import shutil
import subprocess

from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.markers import Source

SOURCE = Source("breakpoints/rebuilt.cpp")
CODE = "import ctypes, sys; work = ctypes.CDLL(sys.argv[1]).work; print(flush=True); input(); print(work(20))"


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
