import sys

import torch


def inner(x):
    return x.cos() * 2  # @inner


def model(x):
    y = x.sin()  # @traced
    print("a graph break")  # @break
    return inner(y)


compiled = torch.compile(model, backend=sys.argv[1])
compiled(torch.ones(4))
compiled(torch.ones(4))  # @again
