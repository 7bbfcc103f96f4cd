"""A process seen from outside: its memory, mappings and libraries, alive or in a core file."""
