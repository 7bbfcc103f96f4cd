"""Checks messages against the DAP schema that the debugpy wheel ships."""

import functools
import importlib.util
import json
from pathlib import Path
from typing import Any

import jsonschema


@functools.cache
def _definitions() -> dict[str, Any]:
    package = Path(importlib.util.find_spec("debugpy").origin).parent
    path = package / "_vendored/pydevd/_pydevd_bundle/_debug_adapter/debugProtocol.json"
    return json.loads(path.read_text(encoding="utf-8"))["definitions"]


@functools.cache
def _validator(name: str) -> jsonschema.Draft4Validator:
    return jsonschema.Draft4Validator({"definitions": _definitions(), "allOf": [_definitions()[name]]})


def _definition_name(message: dict[str, Any]) -> str:
    kind = str(message.get("type")).capitalize()
    if kind == "Response" and not message.get("success"):
        return "ErrorResponse"
    subject = str(message.get("event" if kind == "Event" else "command"))
    name = subject[:1].upper() + subject[1:] + kind
    # DAP allows custom events and requests, which have only the base shape.
    return next(known for known in (name, kind, "ProtocolMessage") if known in _definitions())


def violations(message: dict[str, Any]) -> list[str]:
    name = _definition_name(message)
    return [f"{name} {error.json_path}: {error.message}" for error in _validator(name).iter_errors(message)]
