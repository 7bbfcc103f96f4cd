"""Prints what a debugger might have changed, and ends in the way that the first argument names."""

import os
import signal
import sys

loaded = {name: name in sys.modules for name in ("sitecustomize", "usercustomize")}
with open("/proc/thread-self/status") as file:
    masks = [line for line in file if line.startswith(("SigBlk", "SigIgn"))]
facts = {
    "argv": sys.argv,
    "orig_argv": sys.orig_argv,
    "path": sys.path,
    "flags": tuple(sys.flags),
    "loaded": loaded,
    "site": getattr(sys.modules.get("sitecustomize"), "__file__", None),
    "main": {name: type(value).__name__ for name, value in vars(sys.modules["__main__"]).items()},
    "file": __file__,
    "environ": dict(os.environ),
    "handlers": {int(number): str(signal.getsignal(number)) for number in signal.valid_signals()},
    "masks": masks,
    "caught": [],
}
signal.signal(signal.SIGUSR1, lambda number, frame: facts["caught"].append(number))
os.kill(os.getpid(), signal.SIGUSR1)
# A test run in a shell's background inherits SIG_IGN.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    facts["caught"].append("KeyboardInterrupt")
print(repr(facts), flush=True)

if sys.argv[1] == "never":
    print("unreachable")  # @never
elif sys.argv[1] == "raise":
    raise ValueError("plain")
elif sys.argv[1] == "interrupt":
    raise KeyboardInterrupt
elif sys.argv[1] == "terminate":
    os.kill(os.getpid(), signal.SIGTERM)
sys.exit(5)
