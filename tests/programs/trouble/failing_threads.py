import sys
import threading


def failing_threads():
    def fail(number):
        raise ValueError(number)

    for number in range(3):
        thread = threading.Thread(target=fail, args=(number,))
        thread.start()
        thread.join()


globals()[sys.argv[1]]()
