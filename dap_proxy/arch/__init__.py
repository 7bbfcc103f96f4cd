"""What differs between processors: registers, system calls and machine code."""
