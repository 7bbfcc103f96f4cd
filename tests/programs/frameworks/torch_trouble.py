import torch


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        return value * 2

    @staticmethod
    def backward(context, gradient):
        depth = context.depth  # @backward
        if depth:
            descend(depth - 1)
        return gradient * 2


def descend(depth):
    with torch.enable_grad():
        result = Double.apply(torch.ones(1, requires_grad=True))
        result.grad_fn.depth = depth
        result.backward()


# Past 60 nested backward passes, autograd goes on in a thread of its own, even without a GPU.
descend(62)
torch.mm(torch.ones(2, 3), torch.ones(2, 3))  # @mismatch
