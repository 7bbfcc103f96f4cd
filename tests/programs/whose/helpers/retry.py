def attempt(action):
    try:
        int("first")  # @swallowed
    except ValueError:
        return action()
