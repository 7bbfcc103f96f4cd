import threading


def work(number):
    if number:  # @work
        return "some"  # @some
    return "none"  # @none


thread = threading.Thread(target=work, args=[1])
thread.start()
thread.join()
print(work(2))
