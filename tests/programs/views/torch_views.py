"""Prints random views of tensors, and stops with them."""

import itertools
import json
import random
import sys

import torch  # isort: skip
import tensors

choose = random.Random(int(sys.argv[1]))
torch.manual_seed(int(sys.argv[1]))
NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [getattr(torch, name) for name in (*NAMES.split(), "float8_e5m2", "float8_e4m3fn")]


def view(dtype):
    shape = [choose.randrange(1, 4) for _ in range(choose.choice([0, 1, 2, 3, 3, 6]))]
    tensor = torch.rand(shape, dtype=torch.complex128 if dtype.is_complex else torch.float64) * 100
    tensor = (tensor > 50 if dtype is torch.bool else tensor - 50 * dtype.is_signed).to(dtype)
    tensor = tensor.permute(choose.sample(range(len(shape)), len(shape)))
    return tensor[tuple(slice(choose.randrange(size), None, choose.choice([1, 2])) for size in tensor.shape)]


def facts(tensor):
    indices = itertools.product(*map(range, tensor.shape))
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": str(tuple(tensor.shape)),
        "strides": str(tensor.stride()),
        "items": [[index, repr(tensor[index].item())] for index in indices],
    }


def main():
    first = torch.arange(6.0).reshape(2, 3).T
    pairs = torch.tensor([1 + 2j, 3 - 4j])
    with torch.inference_mode():
        inferred = torch.ones(2)
    plain = [first, pairs.conj(), pairs.conj().imag, inferred, torch.ones(1).expand(2, 2), torch.empty(0, 3)]
    plain += [torch.nn.Parameter(torch.ones(2)), *(view(dtype) for dtype in DTYPES * 3)]
    huge, shrunk = torch.empty(1 << 28), torch.ones(4)
    huge[-1] = 7
    shrunk.untyped_storage().resize_(4)
    nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
    special = [huge, torch.empty(2, 3, device="meta"), torch.eye(2).to_sparse(), shrunk, nested]
    print(json.dumps([facts(each) for each in plain]), flush=True)
    tensors.inspect(plain + special)  # @call


def layer(model, x):
    tensors.inspect([x])


main()
layer(torch.nn.Linear(3, 2), torch.ones(4, 3))
