"""gdb, in non-stop mode over MI."""
