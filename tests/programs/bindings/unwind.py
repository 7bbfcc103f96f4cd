import shapes


def refuse(value):
    raise ValueError(value)  # @raise


def attempt(function, *args):
    try:
        function(*args)  # @call
    except (RuntimeError, ValueError) as error:  # @except
        print("caught", error)  # @handler


attempt(shapes.fail, 1)
attempt(shapes.fail, 2)
attempt(shapes.apply, refuse, 3)
