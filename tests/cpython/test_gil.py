"""The GIL's state, and what the patches do to a live interpreter."""

import os
import signal

from tests.cpython.test_child import Child, every_python, thread_of


@every_python
def test_holder_collection_and_finalisation(python: str) -> None:
    source = """
        import gc
        stop()
        release_and_signal = ctypes.CDLL(None).pthread_kill
        release_and_signal.argtypes = [ctypes.c_ulong, ctypes.c_int]
        stop(freeze=release_and_signal)
        class Cycle:
            def __del__(self): stop()
        cycle = Cycle(); cycle.me = cycle
        del cycle
        gc.collect()
        class Last:
            def __del__(self, write=os.write, kill=os.kill, pid=os.getpid(), number=int(signal.SIGSTOP)):
                write(1, b"{}\\n"); kill(pid, number)
        last = Last()
    """
    with Child(python, source) as child:
        interpreter = child.interpreter()
        child.resume()
        thread = thread_of(interpreter, child.pid)
        assert interpreter.attached() == [thread]
        assert interpreter.gil_holder() == (None if python == "free-threaded" else thread)
        child.resume()
        assert interpreter.gil_holder() is None and not interpreter.attached()
        assert not interpreter.collecting()
        child.resume()
        assert interpreter.collecting() and interpreter.initialized()
        child.resume()
        assert not interpreter.initialized()


@every_python
def test_a_signal_waits_for_the_main_thread_to_be_restored(python: str) -> None:
    source = """
        handled = []
        signal.signal(signal.SIGUSR1, lambda *_: handled.append(1))
        for _ in range(4):
            stop(handled=len(handled))
    """
    with Child(python, source) as child:
        interpreter = child.interpreter()
        child.resume()
        thread = thread_of(interpreter, child.pid)
        undo = child.apply(interpreter.main_thread(0))
        assert undo == interpreter.main_thread(thread.ident)
        os.kill(child.pid, signal.SIGUSR1)
        assert child.resume()["handled"] == 0
        child.apply(undo)
        os.kill(child.pid, signal.SIGUSR1)
        assert child.resume()["handled"] == 1
