import os
import subprocess
import sys

ASK = [sys.executable, "-c", "import sys; print(sys.stdout.write_through)"]
answers = [
    subprocess.check_output(["printenv", "FRUIT"], preexec_fn=lambda: os.putenv("FRUIT", "pear")),
    subprocess.check_output(ASK),
    subprocess.check_output(ASK, close_fds=False),
]
print(*(answer.decode().strip() for answer in answers))
