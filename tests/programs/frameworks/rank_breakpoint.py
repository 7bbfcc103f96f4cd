import torch.distributed as distributed

distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
distributed.breakpoint()  # @asked
print("went on")
distributed.destroy_process_group()
