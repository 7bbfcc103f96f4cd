"""Prints those of the server's packages that this program would import from the folder given."""

import importlib.util
import sys

specs = map(importlib.util.find_spec, ["anyio", "attrs", "dap_proxy", "dotenv", "typing_extensions"])
leaked = [spec.name for spec in specs if spec and spec.origin.startswith(sys.argv[1])]
print(leaked)  # @report
