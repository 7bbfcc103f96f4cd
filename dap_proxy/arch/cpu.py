"""The facts about this machine's processor that the rest of the code asks for by their role.

The debuggers' own Pythons import this file too, so it needs only the standard library.
"""

from dap_proxy.arch.x86_64.cpu import *  # noqa: F403
