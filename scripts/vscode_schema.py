"""Writes the launch keys of dap_proxy/session/keys.py into the VS Code extension's package.json."""

import json
from pathlib import Path

from dap_proxy.session.keys import ATTACH, KEYS, LAUNCH

MANIFEST = Path(__file__).resolve().parents[1] / "vscode-extension/package.json"
# The extension fills in these before the server sees them.
_DESCRIPTIONS = {
    "python": "The interpreter, or a script that ends by running it. The default is the one selected in the "
    "Python extension, else the workspace's venv, else python3.",
    "cwd": "The working folder. The default is the workspace folder.",
    "envFile": "A file of NAME=value lines. env overrides it. The default is the workspace's .env.",
}
# Only the extension reads this key.
_PURPOSE = {
    "type": "array",
    "items": {"type": "string", "enum": ["debug-test", "debug-in-terminal"]},
    "description": "Use this entry for Debug Test in the Test Explorer, or for the button in the title bar.",
}


def _properties(request: str) -> dict[str, object]:
    return {
        name: {
            **key.schema,
            "description": _DESCRIPTIONS.get(name, key.description),
            **({} if key.default is None else {"default": key.default}),
        }
        for name, key in KEYS.items()
        if request in key.requests
    }


def current_manifest() -> str:
    manifest = json.loads(MANIFEST.read_text())
    manifest["contributes"]["debuggers"][0]["configurationAttributes"] = {
        LAUNCH: {"properties": {**_properties(LAUNCH), "purpose": _PURPOSE}},
        ATTACH: {"properties": _properties(ATTACH)},
    }
    return json.dumps(manifest, indent=2) + "\n"


if __name__ == "__main__":
    MANIFEST.write_text(current_manifest())
