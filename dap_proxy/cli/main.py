"""The command line. Each command imports only what it needs, since an editor waits for the start."""

import sys


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["run"]:
        from dap_proxy.cli import run

        sys.exit(run.main(words[1:]))
    if words[:1] == ["doctor"]:
        from dap_proxy.cli import doctor

        sys.exit(doctor.main(words[1:]))
    from dap_proxy.cli import serve

    sys.exit(serve.main(words))
