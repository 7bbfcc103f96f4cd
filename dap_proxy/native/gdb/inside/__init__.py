"""The script that runs inside gdb, on its own Python. Of dap-proxy it imports only `native.inside`."""
