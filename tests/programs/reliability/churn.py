"""Short threads start and end for ever, and give up the GIL as often as they can."""

import sys
import threading

sys.setswitchinterval(1e-5)  # @start
while True:
    threads = [threading.Thread(target=sorted, args=[range(3000)]) for _ in range(8)]
    list(map(threading.Thread.start, threads))  # @round
