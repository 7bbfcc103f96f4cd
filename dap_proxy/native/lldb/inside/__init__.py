"""Runs inside lldb-dap, on its Python. Of dap-proxy it imports only `native.inside`."""
