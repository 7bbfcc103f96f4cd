"""The command line. Each command imports only what it needs, since an editor waits for the start."""

import sys


def main() -> None:
    from dap_proxy.cli import serve

    sys.exit(serve.main(sys.argv[1:]))
