import ctypes
import resource
import sys

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
runtime = ctypes.CDLL(sys.argv[1])
print(runtime.write_guarded(3), flush=True)
if sys.argv[2:] == ["wild"]:
    runtime.write_wild(64)  # @wild_call
if sys.argv[2:] == ["abort"]:
    runtime.survive_and_abort()
