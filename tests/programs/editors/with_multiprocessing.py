import multiprocessing

import integrate


def square(number):
    if number == 3:
        return round(integrate.midpoint(abs, 1.5, 4.5))  # @child
    return number * number


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print("total", sum(pool.map(square, range(4))))
