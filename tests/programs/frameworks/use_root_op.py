import sys

import torch

torch.ops.load_library(sys.argv[1])
torch.set_num_threads(2)
x = "the script's"


def main():
    for step in range(3):
        print(torch.ops.demo.root(torch.tensor([4.0, 1.5 - step])))  # @call


def train():
    """Sound training, in which nothing should stop."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv1d(4, 4, 1), torch.nn.BatchNorm1d(4), torch.nn.TransformerEncoderLayer(8, 2, 16)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    for _ in range(3):
        torch.nn.functional.cross_entropy(model(torch.randn(2, 4, 8))[:, 0], torch.tensor([1, 2])).backward()
        optimizer.step()
    print(float(model(torch.ones(2, 4, 8)).detach()[0, 0, 0]))


train()
main()
