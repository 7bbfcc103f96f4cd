import multiprocessing


def square(number):
    if number == 3:
        return 9  # @child
    return number * number


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print("total", sum(pool.map(square, range(4))))
