"""Saves what the program has written, where it cannot be let run to its end."""

import gc
from _io import BufferedRandom, BufferedWriter, TextIOWrapper


def flush_files() -> None:
    """Only the interpreter's own methods run, so no code of the program's does."""
    objects = gc.get_objects()
    kinds = (TextIOWrapper, BufferedWriter, BufferedRandom)
    for kind in kinds:
        for file in (each for each in objects if type(each) is kind):
            try:
                if type(getattr(file, "buffer", file)) in kinds:
                    file.flush()
            except (OSError, ValueError, RuntimeError):
                continue
