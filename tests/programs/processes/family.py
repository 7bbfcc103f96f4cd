"""Has a child compute, in the way that the first argument names."""

import os
import sys

import core


def work(n):
    result = core.compute(n)  # @work
    print(f"child {result}", flush=True)
    return result


def fork():
    pid = os.fork()  # @fork
    if pid == 0:  # @forked
        work(20)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0  # @reap


def process(method):
    import multiprocessing

    child = multiprocessing.get_context(method).Process(target=work, args=[20], name="Adder")
    child.start()
    child.join()
    assert child.exitcode == 0


def futures():
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(work, 20).result() == 41


def run(how="plain"):
    import subprocess

    options = {
        "own_environment": {"env": {"PYTHONPATH": os.path.dirname(core.__file__)}},
        "posix_spawn": {"close_fds": False},
        "preexec": {"preexec_fn": os.getpid},
    }
    subprocess.run([sys.executable, __file__, "child"], check=True, **options.get(how, {}))


def isolated(option, how="plain"):
    import subprocess

    folder = os.path.dirname(core.__file__)
    code = f"import runpy, sys; sys.path.append({folder!r}); runpy.run_path({__file__!r}, None, '__main__')"
    command = [sys.executable, "-W", "error", option, "-c", code, "child"]
    subprocess.run(command, check=True, close_fds=how != "posix_spawn")


def daemon():
    if os.fork() == 0:
        work(20)
        os._exit(0)


def orphan(gate, mark):
    import subprocess

    subprocess.Popen(["sh", "-c", 'head -c1 "$0" && echo more && touch "$1"', gate, mark])


def system():
    assert os.system(f"{sys.executable} {__file__} child") == 0


def grandchild():
    import subprocess

    subprocess.run([sys.executable, __file__, "fork"], check=True)


def foreign():
    import subprocess

    subprocess.run(["grep", "TracerPid", "/proc/self/status"], check=True)
    subprocess.run("exit 0", shell=True, check=True, preexec_fn=os.getpid)


def child():
    work(20)


def replace():
    core.compute(1)  # @before_exec
    os.execv(sys.executable, [sys.executable, __file__, "child"])


def replace_with_shell():
    os.execvp("sh", ["sh", "-c", "echo shell; exit 7"])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    print("done", sys.argv[1])  # @done
