import multiprocessing
import threading
import time


def work(is_stuck, started):
    lock = threading.Lock()
    with lock:
        time.sleep(3)
        started.wait()
        lock.acquire() if is_stuck else time.sleep(1000)


if __name__ == "__main__":
    started = multiprocessing.Barrier(3)
    for is_stuck in (False, True):
        multiprocessing.Process(target=work, args=(is_stuck, started)).start()
    started.wait()
    print("all have started", flush=True)
