"""Python calls C++, which calls back into Python. scripts/example builds and runs it."""

import integrate


def parabola(x):
    return x * x


def main():
    low, high = 1.0, 2.0
    area = integrate.midpoint(parabola, low, high)
    print(f"The area from {low} to {high} is about {area}")


if __name__ == "__main__":
    main()
