"""Counts lines with a trace function of the C API, as line profilers do."""

import ctypes

LINE, lines = 2, []


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.c_int, ctypes.c_void_p)
def on_event(owner, frame, event, argument):
    if event == LINE and frame.f_code is work.__code__:
        lines.append(frame.f_lineno - work.__code__.co_firstlineno)
    return 0


def work(number):
    total = number
    total += 1  # @work
    return total


ctypes.pythonapi.PyEval_SetTrace(on_event, ctypes.py_object(print))
work(1)
ctypes.pythonapi.PyEval_SetTrace(None, None)
print(lines)
