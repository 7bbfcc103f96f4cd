"""ELF files: symbols, line tables and unwind tables, read only as far as a question needs."""
