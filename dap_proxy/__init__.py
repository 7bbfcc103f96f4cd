"""One debug session for Python and C++."""
