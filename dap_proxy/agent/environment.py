"""The two environment variables by which a new Python process finds a debug session."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# The addresses of a process's session and of those of its ancestors, separated by spaces.
ADDRESS = "DAP_PROXY_ADDRESS"
# A value of PYTHONUNBUFFERED that tells the proxy's setting from the user's.
UNBUFFERED = "dap-proxy"
FOLDER = __file__.rpartition("/")[0]
SITE = FOLDER + "/site"
_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def as_text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(*_CODEC)


def as_bytes(name: str) -> bytes:
    return name.encode(*_CODEC)


def decoded(environment: dict[bytes, bytes]) -> dict[str, str]:
    return {as_text(name): as_text(value) for name, value in environment.items()}


def encoded(environment: dict[str, str]) -> dict[bytes, bytes]:
    return {as_bytes(name): as_bytes(value) for name, value in environment.items()}


def without_agent(environment: dict[str, str]) -> dict[str, str]:
    result = {name: value for name, value in environment.items() if name != ADDRESS}
    entries = result.get("PYTHONPATH", "").split(":")
    if entries == [SITE]:
        del result["PYTHONPATH"]
    elif SITE in entries:
        result["PYTHONPATH"] = ":".join(entry for entry in entries if entry != SITE)
    return result


def with_agent(environment: dict[str, str], addresses: str) -> dict[str, str]:
    result = without_agent(environment)
    # An empty entry would stand for the current folder.
    result["PYTHONPATH"] = ":".join(filter(None, [SITE, result.get("PYTHONPATH")]))
    return {**result, ADDRESS: addresses}


def is_isolated(arguments: Iterable[str]) -> bool:
    """Whether Python's options keep it from finding the agent: -I, -E or -S."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            break
        letter = next((letter for letter in word if letter in "IEScmWX" and word[1] != "-"), "")
        if letter in ("I", "E", "S", "c", "m"):
            return letter.isupper()
        if letter and word.index(letter) == len(word) - 1:
            next(words, None)
    return False
