import contextlib
import threading

from helpers.retry import attempt


@contextlib.contextmanager
def opened():
    yield
    print("closed")  # @closed


def work():
    print("working")  # @work


def test_first():
    with opened():
        attempt(work)  # @attempt
    thread = threading.Thread(target=work)  # @thread
    thread.start()
    thread.join()
    print("done")  # @done


def test_second():
    with contextlib.suppress(KeyError):  # @second
        raise KeyError  # @raise
