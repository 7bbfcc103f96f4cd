import time

import small

small.add(1, 2)
print("idle", flush=True)
time.sleep(3600)
