import integrate
from torch.utils.data import DataLoader


def square(batch):
    [number] = batch
    if number == 3:
        return round(integrate.midpoint(abs, 1.5, 4.5))  # @child
    return number * number


print("total", sum(DataLoader(range(4), num_workers=2, collate_fn=square)))
