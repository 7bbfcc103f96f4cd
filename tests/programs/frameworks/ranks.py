import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
total = torch.rand(1) * 0 + rank + 1  # @rand
dist.all_reduce(total)
print(f"rank {rank} has {total.item()}\n", end="")
dist.destroy_process_group()
