import subprocess

import core

child = subprocess.run(["sh", "-c", "exit 7"])  # @child
print(child.returncode, core.compute(20))  # @compute
