"""Four ranks on Gloo. The first argument names what they do, and with a second they need no launcher."""

import os
import sys
import time

import torch
import torch.distributed as dist


def all_reduce(group=None):
    dist.all_reduce(torch.ones(4), group=group)  # @all_reduce


def barrier(group=None):
    dist.barrier(group)  # @barrier


def mismatch(rank):
    barrier() if rank == 2 else all_reduce()


def gone(rank):
    """A child keeps the sockets open, as a data loader's worker does, so the others notice nothing."""
    if rank == 2:
        if os.fork() == 0:
            time.sleep(1000)
        os._exit(0)
    all_reduce()


def slow_groups(rank):
    """Each pair would go on once its second rank came."""
    first, second = dist.new_group([0, 1]), dist.new_group([2, 3])
    {0: lambda: all_reduce(first), 2: lambda: barrier(second)}.get(rank, lambda: time.sleep(1000))()


def crossed_groups(rank):
    first, second = dist.new_group([0, 1]), dist.new_group([0, 1])
    all_reduce((first, second)[rank]) if rank < 2 else time.sleep(1000)


def busy_groups(rank):
    """Two pairs that spend nearly all their time in different collectives."""
    group, data = (dist.new_group([0, 1]), dist.new_group([2, 3]))[rank // 2], torch.ones(1 << 23)
    while True:
        dist.all_reduce(data, group=group) if rank < 2 else dist.broadcast(data, 2, group=group)


def uneven_batches(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    for _ in range(2 + (rank == 2)):
        model(torch.ones(2)).sum().backward()  # @backward
    barrier()


def main(rank=-1, **where):
    dist.init_process_group("gloo", rank=rank, **where)
    print("ready", flush=True)
    globals()[sys.argv[1]](dist.get_rank())


def spawned(rank):
    main(rank, world_size=4, init_method=f"file://{sys.argv[2]}")


if __name__ == "__main__":
    torch.multiprocessing.start_processes(spawned, nprocs=4, start_method="fork") if sys.argv[2:] else main()
