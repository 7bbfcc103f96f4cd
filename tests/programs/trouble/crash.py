import resource
import sys

import faults


def provoke(name, label):
    sizes = [1, 2.5]
    getattr(faults, name)(7)  # @provoke
    return label, sizes


resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY if "core" in sys.argv else 0,) * 2)
provoke(sys.argv[1], "héllo")  # @main
