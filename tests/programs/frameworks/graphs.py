import torch

graphs = []


def backend(module, inputs):
    graphs.append([str(node.target) for node in module.graph.nodes if node.op.startswith("call")])
    return module.forward


def largest(tensor):
    return tensor.abs().max()


def model(x):
    y = x.sin()
    print("a graph break")  # @between
    return y.cos() * 2


torch.compile(model, backend=backend)(torch.ones(4))
print(graphs)
