"""The script that runs inside gdb, on its own Python. It imports nothing else of dap-proxy."""
