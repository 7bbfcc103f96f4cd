"""Runs inside lldb-dap, on its Python, as the top-level package `inside`. Imports nothing of the proxy."""
