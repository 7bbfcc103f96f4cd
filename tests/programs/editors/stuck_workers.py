import multiprocessing
import threading


def work(started):
    lock = threading.Lock()
    with lock:
        started.wait()
        if not multiprocessing.parent_process():
            print("all have started", flush=True)
        lock.acquire()


if __name__ == "__main__":
    started = multiprocessing.Barrier(3)
    for _ in range(2):
        multiprocessing.Process(target=work, args=(started,)).start()
    work(started)
