"""Tests for pytest to run under `dap-proxy run`."""

import ctypes
import subprocess
import sys
import threading


def test_fine():
    pass


def test_child():
    subprocess.run([sys.executable, "-c", "import os; os.abort()"])


def test_crash():
    ctypes.string_at(8)


def test_hang():
    lock = threading.Lock()
    with lock:
        lock.acquire()
