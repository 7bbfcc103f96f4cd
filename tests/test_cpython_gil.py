"""The GIL's state, and what the patches do to a live interpreter."""

import os
import signal

from tests.test_cpython_child import Child, every_python, thread_of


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
        assert interpreter.gil_holder() == thread_of(interpreter, child.pid)
        child.resume()
        assert interpreter.gil_holder() is None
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
        child.apply(interpreter.wake_evaluator(thread))
        assert child.resume()["handled"] == 0

        undo = child.apply(interpreter.main_thread(0))
        assert undo == interpreter.main_thread(thread.ident)
        os.kill(child.pid, signal.SIGUSR1)
        assert child.resume()["handled"] == 0
        child.apply(undo)
        child.apply(interpreter.wake_evaluator(thread))
        assert child.resume()["handled"] == 1


@every_python
def test_a_drop_request_hands_the_gil_to_a_waiter(python: str) -> None:
    # With so long an interval the waiter never asks for itself. The holder spins until the waiter sleeps.
    source = """
        sys.setswitchinterval(1000)
        libc, ran, gate = ctypes.PyDLL(None), [], threading.Lock()
        gate.acquire()
        waiter = threading.Thread(target=lambda: (gate.acquire(), ran.append(1)))
        waiter.start()
        stop()
        start, end = map(int, input().split())
        def waits_for_gil(buffer=ctypes.create_string_buffer(256)):
            file = libc.open(b"/proc/self/task/%d/syscall" % waiter.native_id, 0)
            size = libc.read(file, buffer, 256)
            libc.close(file)
            words = buffer.raw[:size].split()
            return words[0] == b"202" and start <= int(words[1], 16) < end
        gate.release()
        while not waits_for_gil():
            pass
        for _ in range(3):
            line = b'{"ran": %d}\\n' % len(ran)
            libc.write(1, line, len(line))
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)
            (lambda: None)()
    """
    with Child(python, source) as child:
        interpreter = child.interpreter()
        child.resume()
        gil = interpreter.gil_range()
        assert child.resume(f"{gil.start} {gil.stop}")["ran"] == 0

        child.apply(interpreter.request_gil_drop())
        fresh, *others = interpreter.private_gil(interpreter.gil_holder())
        assert fresh.address in gil and fresh.address + len(fresh.data) == gil.stop
        undo = child.apply([fresh, *others])
        assert child.resume()["ran"] == 0
        child.apply(undo[:1])
        child.apply(interpreter.request_gil_drop())
        assert child.resume()["ran"] == 1
