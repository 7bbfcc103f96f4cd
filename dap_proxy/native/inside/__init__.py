"""How values are shown, for the scripts in both gdb and lldb.

This runs on the debugger's own Python, which may be 3.9, and imports nothing else of dap-proxy.
"""
