"""PyTorch's transforms, which make no NaN, and must not notice that one is looked for."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx


def function(x):
    return x.sin() + 1


x = torch.ones(2)
print(torch.func.hessian(lambda it: function(it).sum())(x))
print(torch.jit.trace(function, x).code, make_fx(function)(x).code)
for _ in range(2):
    print(torch.compile(function, backend="eager", fullgraph=True)(x))
