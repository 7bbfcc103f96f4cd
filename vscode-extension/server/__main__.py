"""Starts the server in this folder. Run as `python -I -S FOLDER`, it sees no packages but those beside it."""

from dap_proxy.cli.main import main

main()
