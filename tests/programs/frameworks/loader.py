import sys

import torch
from torch.utils.data import DataLoader, Dataset


class Noise(Dataset):
    def __len__(self):
        return int(sys.argv[1])

    def __getitem__(self, index):
        return torch.rand(2) + index  # @item


print("batches", len(list(DataLoader(Noise(), num_workers=int(sys.argv[1])))))
