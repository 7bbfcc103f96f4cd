import torch  # @import


def multiply(size):
    label = "square"
    matrix = torch.rand(size, size)  # @rand
    product = matrix.mm(matrix)  # @mm
    transposed = product.T  # @transpose
    return label, transposed.shape  # @multiplied


def convolve(channels):
    layer = torch.nn.Conv2d(channels, 2, 3)
    image = torch.ones(1, channels, 8, 8)
    return layer(image).shape  # @conv


print(multiply(3))  # @main_multiply
print(convolve(1))  # @main_convolve
