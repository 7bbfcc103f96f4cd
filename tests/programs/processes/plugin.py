import ctypes  # @first

scale = ctypes.PyDLL(None).host_scale


def plugin(n):
    scaled = scale(n)  # @plugin
    return scaled + 1  # @plugin_return
