"""The part of dap-proxy that runs inside the program.

`loader.py` imports these files apart from the program's modules, so imports between them are relative. Until
the user looks at a value they use only modules that are written in C, of which they get their own copies.
That is why they define TYPE_CHECKING themselves. The files for values may use the whole standard library.
"""
