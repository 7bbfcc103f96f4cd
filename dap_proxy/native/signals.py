"""The signals that the debuggers treat specially."""

import signal

# A thread stops for these and does not get them unless it is released with them. Others pass untouched.
STOP_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT, signal.SIGTRAP)
# The kernel's mask of all signals but those.
ASYNCHRONOUS_SIGNALS = (2**64 - 1 - sum(1 << it - 1 for it in STOP_SIGNALS)).to_bytes(8, "little")
# These are ignored by default. Under a debugger they wake a thread all the same, and break off its call.
IGNORED_SIGNALS = (signal.SIGCHLD, signal.SIGWINCH)
