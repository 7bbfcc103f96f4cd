def plugin(n):
    return n * 3 + 1  # @plugin
