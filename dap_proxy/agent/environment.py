"""The two environment variables that bring the agent into a new Python process."""

import os
from collections.abc import Iterable

ADDRESS = "DAP_PROXY_ADDRESS"
# A value of PYTHONUNBUFFERED that tells the proxy's setting from the user's.
UNBUFFERED = "dap-proxy"
SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")


def without_agent(environment: dict[str, str]) -> dict[str, str]:
    result = {name: value for name, value in environment.items() if name != ADDRESS}
    entries = result.get("PYTHONPATH", "").split(":")
    if entries == [SITE]:
        del result["PYTHONPATH"]
    elif SITE in entries:
        result["PYTHONPATH"] = ":".join(entry for entry in entries if entry != SITE)
    return result


def with_agent(environment: dict[str, str], address: str) -> dict[str, str]:
    result = without_agent(environment)
    # An empty entry would stand for the current folder.
    result["PYTHONPATH"] = ":".join(filter(None, [SITE, result.get("PYTHONPATH")]))
    return {**result, ADDRESS: address}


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
