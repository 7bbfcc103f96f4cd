"""Looking at a stopped thread: its combined stack, and native expressions."""
