"""Programs that a debugger changes merely by being there."""

import os
import sys


def never():
    print("never")  # @never


def footprint():
    facts = {"modules": sorted(sys.modules), "descriptors": os.listdir("/proc/self/fd")}
    if not os.fork():
        os._exit(0)
    os.wait()
    import code
    import subprocess
    import threading
    import traceback
    import warnings

    try:
        os.execve("/nowhere", ["nowhere"], {})
    except OSError as error:
        facts["traceback"] = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    interpreter, facts["console"] = code.InteractiveInterpreter(), []
    interpreter.write = facts["console"].append
    interpreter.runsource("1 / 0")
    functions = [
        sys.excepthook,
        sys.breakpointhook,
        threading.excepthook,
        os.execve,
        os.posix_spawn,
        os.closerange,
    ]
    facts |= {
        "threads": len(os.listdir("/proc/self/task")),
        "functions": [(repr(each), each.__doc__) for each in functions],
        "filters": repr(warnings.filters),
        "execve": os.execve in os.supports_fd,
        "tracers": (sys.gettrace(), sys.getprofile(), threading.gettrace()),
        "environment": subprocess.check_output(["/usr/bin/env"], env={"ONLY": "this"}),
    }
    print(facts)


def shared_cell():
    import threading

    sys.setswitchinterval(0.0001)
    total, lock = 0, threading.Lock()

    def work():
        nonlocal total
        for turn in range(10000):  # noqa: B007
            with lock:  # @locked
                total += 1
        if turn < 0:
            print("never")  # @unreached

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(total)


def compiled():
    import compiler

    def helper(number):
        return number + 1

    def model(number):
        doubled = number * 2  # @compiled
        return helper(doubled)

    sys.modules["torch._C._dynamo.eval_frame"], files = compiler, []
    compiler.set_eval_frame(files)
    model(1)
    compiler.set_eval_frame(None)
    print([os.path.basename(file) for file in files])


def waiting_thread(library, milliseconds):
    import ctypes
    import subprocess
    import threading

    runtime, (readable, writable), results = ctypes.CDLL(library), os.pipe(), []
    thread = threading.Thread(
        target=lambda: results.append(runtime.await_readable(readable, int(milliseconds)))
    )
    thread.start()

    def is_waiting():
        with open(f"/proc/self/task/{thread.native_id}/wchan") as place:
            return place.read() in ("ep_poll", "do_epoll_wait")

    while not is_waiting():
        os.sched_yield()
    for turn in range(1_000_000 if int(milliseconds) > 0 else 4):
        subprocess.run(["/bin/true"], close_fds=turn % 2)
        if turn == 2 and not os.fork():
            os._exit(0)
        runtime.pass_by(turn)
        __import__(["cmath", "array", "mmap", "unicodedata"][turn % 4])
        if results:
            break
    os.write(writable, b"x")
    thread.join()
    print(results)


def thread_storage(library):
    import ctypes
    import resource

    runtime, before = ctypes.CDLL(library), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    runtime.store_per_thread(3000)
    print(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)


def foreign_child():
    if not os.fork():
        os.execv("/bin/sh", ["sh", "-c", "grep TracerPid /proc/$$/status"])
    os.wait()


def new_namespace():
    import ctypes

    print(ctypes.CDLL(None).unshare(0x10000000))
    print("inside")  # @inside


def no_descriptors():
    import contextlib
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with contextlib.suppress(OSError):
        while True:
            os.dup(0)
    print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])  # @exhausted


def set_trace():
    import pdb

    def library_helper():
        pdb.Pdb().set_trace(sys._getframe(1))

    value = 1
    pdb.set_trace()  # @set_trace
    library_helper()  # @helper
    print(value)


def scripted_pdb():
    import io
    import pdb

    pdb.Pdb(stdin=io.StringIO("p 6 * 7\ncontinue\n"), stdout=sys.stdout).set_trace()
    print("done")


def pool():
    from concurrent.futures import ThreadPoolExecutor

    def double(number):
        return number * 2

    with ThreadPoolExecutor(1) as workers:
        print(workers.submit(double, 1).result())
        print("stopped")  # @pool


def subinterpreter(library):
    code = f"import ctypes\ndef inner():\n    print(ctypes.CDLL({library!r}).pass_by(1), flush=True)\ninner()"
    import _testcapi

    _testcapi.run_in_subinterp(code)  # @outer
    print("main again")  # @main_again


def isolated_interpreters():
    import threading

    import _interpreters

    def work():
        number = _interpreters.create()
        _interpreters.run_string(number, "import os; os.write(1, b'inside\\n')")
        _interpreters.destroy(number)

    work()
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    print("main again")  # @after_isolated


globals()[sys.argv[1]](*sys.argv[2:])
