"""Stands in for a thread that the scheduler has left in the middle of PyThreadState_New, on CPython 3.11."""

import ctypes
import sys

INTERPRETER_TO_HEAD = 16
api = ctypes.pythonapi
api.PyInterpreterState_Get.restype = ctypes.c_void_p
head = ctypes.c_void_p.from_address(api.PyInterpreterState_Get() + INTERPRETER_TO_HEAD)
blank, linked = ctypes.create_string_buffer(512), head.value

head.value = ctypes.addressof(blank)
sys.settrace(None)
head.value = linked
print("sound")  # @after
