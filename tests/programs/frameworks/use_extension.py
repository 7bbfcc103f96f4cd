import torch
import torch_extension


def increment(value):
    return value + 1  # @callback


def main(ones, operator):
    direct = torch_extension.scale(ones, 2)  # @direct
    dispatched = operator(ones, 3)  # @dispatched
    applied = torch_extension.apply(increment, 5)  # @apply
    print(direct.tolist(), dispatched.tolist(), applied)


main(torch.ones(2), torch.ops.story.scale)  # @main
