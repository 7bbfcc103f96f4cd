import threading

import torch


class Root(torch.nn.Module):
    def forward(self, x):
        return x.sqrt()  # @root


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.ReLU(), Root())

    def forward(self, x):
        return self.layers(x)


def in_thread():
    torch.zeros(2).div_(0)  # @thread


def main():
    torch.manual_seed(0)
    given = torch.full((2,), torch.nan) + torch.empty(2).fill_(1)
    for _ in range(2):
        made = Root()(torch.tensor([-1.0, 4.0])) * 2
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    (Model()(x) * torch.tensor([0.0, 1.0])).sum().backward()  # @backward
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    quantized = torch.quantize_per_tensor(torch.arange(6.0).reshape(2, 3), 0.5, 0, torch.quint8)
    print(given, made, x.grad, torch.compile(lambda it: it + 1, backend="eager")(x))  # @print
    return quantized


main()
