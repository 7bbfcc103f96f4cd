"""CPython's threads, frames and objects, read from another process's memory without running code there."""
