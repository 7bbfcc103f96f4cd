from gevent import monkey

monkey.patch_all()

import subprocess  # noqa: E402
import sys  # noqa: E402

import gevent  # noqa: E402


def work(number):
    gevent.sleep(0)  # @sleep
    return number * 2  # @double


if sys.argv[1:]:
    print("waiting", flush=True)
    sys.stdin.readline()
print(subprocess.run(["echo", "child"], capture_output=True, text=True).stdout, end="")
jobs = [gevent.spawn(work, 1), gevent.spawn(gevent.sleep, 0)]
print(gevent.joinall(jobs[:1])[0].value)
