"""The debugged process: its threads, its libraries, and running it."""
