"""The limit on open files. Each of the program's libraries takes one descriptor here."""

import contextlib
import errno
import os
import resource
from collections.abc import Iterator

_GIVEN = resource.getrlimit(resource.RLIMIT_NOFILE)
# For sockets, sources and the files in /proc.
_RESERVED = 32


def raise_limit() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (_GIVEN[1], _GIVEN[1]))


def check_room() -> None:
    """Raises OSError if one more library would leave too few descriptors for the session to go on."""
    lowest_free = os.open(os.devnull, os.O_RDONLY)
    os.close(lowest_free)
    if lowest_free + _RESERVED > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
        raise OSError(errno.EMFILE, "Too many files are open. Raise `ulimit -Hn`")


@contextlib.contextmanager
def given_limit() -> Iterator[None]:
    """For starting a program, which must inherit the user's limit and not ours."""
    ours = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, _GIVEN)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, ours)
