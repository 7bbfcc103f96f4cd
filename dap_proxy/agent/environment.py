"""The two environment variables that bring the agent into a new Python process."""

import os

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
