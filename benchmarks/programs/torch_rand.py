import torch


def main(size):
    return torch.rand(size, size)


main(3)
