from tvm import te


def declare(size):
    return te.placeholder((size,), name="A")  # @placeholder


print(declare(16).shape)  # @main
