import os
import signal
import sys
import threading

import faults


def python_loop():
    turns = 0
    while True: turns += turns > 0 or os.write(1, b"ready\n")  # fmt: skip  # noqa: E701  # @python_loop


def native_loop():
    faults.spin(None)  # @native_loop


def blocking_call():
    reader, _ = os.pipe()
    os.write(1, b"ready\n") and os.read(reader, 1)  # @blocking_call


def deadlock():
    def work():
        faults.lock_then_gil(None)  # @worker

    threading.Thread(target=work, name="worker").start()
    faults.gil_then_lock(None)  # @deadlock


def signals():
    signal.signal(signal.SIGUSR1, lambda *_: print("SIGUSR1", flush=True))
    signal.raise_signal(signal.SIGUSR1)
    for attempt in (faults.balance, len):
        try:
            attempt("")
            os.write(1, b"ready\n" * (attempt is len))
            threading.Event().wait()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    os.kill(os.getpid(), signal.SIGTERM)


def callback(number):
    doubled = number * 2  # @callback
    print(doubled)  # @callback_print


def native_threads():
    faults.on_threads(callback)


def sink(depth):
    return sink(depth + 1) if depth < 100_000 else faults.segv(7)  # @sink


def deep_crash():
    sys.setrecursionlimit(200_000)
    sink(0)


def crash_on_thread():
    faults.on_threads(faults.overflow)  # @crash_on_thread


def overwrite():
    faults.balance(None)
    faults.set_name("short")
    faults.set_name("much too long")  # @overwrite
    print(faults.balance(None))


globals()[sys.argv[1]]()  # @main
