import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
if dist.get_rank() != 2:
    dist.all_reduce(torch.ones(4))  # @all_reduce
elif sys.argv[1] == "mismatch":
    dist.barrier()  # @barrier
else:
    time.sleep(1000)
