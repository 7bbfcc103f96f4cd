import sys


def late_output():
    with open(sys.argv[2]) as gate:  # @late
        gate.read()
    print("late")
    with open(sys.argv[2], "w") as gate:
        gate.write("survived")


globals()[sys.argv[1]]()
