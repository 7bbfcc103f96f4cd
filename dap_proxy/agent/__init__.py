"""The part of dap-proxy that runs inside the program.

It needs only the standard library and debugpy, and is loaded under a private name, so that nothing else
of the proxy's environment becomes importable. Imports between its files are relative for that reason.
"""
