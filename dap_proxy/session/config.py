"""A launch or attach configuration, checked."""

import json
import os
import shlex
import shutil
from collections.abc import Callable
from typing import Any

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.session.keys import ALIASES, EDITORS_OWN, KEYS

# The door of the session whose child this one debugs.
PARENT = "__parent"
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def check(path: str, value: Any, schema: Json) -> None:
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    if not any(type(value) in _TYPES[kind] for kind in kinds):
        raise UserError(f'"{path}" must be of type {" or ".join(kinds)}, not {json.dumps(value)[:60]}.')
    if value not in schema.get("enum", [value]):
        raise UserError(f'"{path}" must be one of {", ".join(schema["enum"])}, not {json.dumps(value)[:60]}.')
    if isinstance(value, str) and "\0" in value:
        raise UserError(f'"{path}" holds a NUL character, which no path or argument can. Remove it.')
    if isinstance(value, list):
        for at, item in enumerate(value):
            check(f"{path}[{at}]", item, schema["items"])
    elif isinstance(value, dict):
        if missing := [name for name in schema.get("required", []) if name not in value]:
            raise UserError(f'"{path}" needs "{missing[0]}".')
        for name, item in value.items():
            if inner := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                check(f"{path}.{name}", item, inner)


class Config:
    def __init__(self, request: str, given: Json) -> None:
        self.request = request
        self.given = {ALIASES.get(name, name): value for name, value in given.items() if value is not None}
        self.warnings: list[str] = []
        for name, value in self.given.items():
            if name in KEYS:
                check(name, value, KEYS[name].schema)
            elif name not in EDITORS_OWN and not name.startswith("__"):
                self.warnings.append(_unknown(name))

    def __getitem__(self, name: str) -> Any:
        """An empty string counts as absent, as editors fill in unset variables with it."""
        value = self.given.get(name)
        return KEYS[name].default if value in (None, "") else value

    def path(self, name: str) -> str | None:
        """Relative to `cwd`."""
        if not self[name]:
            return None
        base = "" if name == "cwd" else self.path("cwd") or ""
        return os.path.abspath(os.path.join(base, os.path.expanduser(self[name])))

    def translate_paths(self, ours: Callable[[str], str]) -> None:
        """From the editor's folders, under `pathMappings`."""
        for name in ("program", "executable", "cwd", "envFile", "coreDumpPath", "workspaceFolder"):
            if (
                self["pathMappings"]
                and isinstance(path := self.given.get(name), str)
                and ("\\" in path or path.startswith("/"))
            ):
                self.given[name] = ours(path)

    def words(self, name: str) -> list[str]:
        value = self[name] or []
        try:
            return shlex.split(value) if isinstance(value, str) else [str(word) for word in value]
        except ValueError as error:
            raise UserError(f'"{name}" cannot be split into words ({error}). Write it as a list.') from error

    def number(self, name: str, value: int | str) -> int:
        if not str(value).strip().isdecimal() or not 0 < int(value) < 2**31:
            raise UserError(f'"{name}" must be a positive whole number, not {json.dumps(value)[:60]}.')
        return int(value)

    @property
    def cwd(self) -> str:
        program = self.path("program") or self.path("executable")
        folder = self.path("cwd") or (os.path.dirname(program) if program else os.getcwd())
        if not os.path.isdir(folder):
            raise UserError(f'"cwd" is {folder}, which is no folder. Create it or correct the key.')
        return folder

    def target(self) -> list[str]:
        """The end of the command line: what to run, and its arguments."""
        chosen = [name for name in ("program", "module", "code", "executable") if self[name]]
        if len(chosen) != 1:
            found = f"It has {' and '.join(chosen)}." if chosen else "It has none."
            raise UserError(
                f'A launch needs exactly one of "program", "module", "code" and "executable". {found}'
            )
        if self["module"]:
            return ["-m", self["module"], *self.words("args")]
        if code := self["code"]:
            return ["-c", code if isinstance(code, str) else "\n".join(code), *self.words("args")]
        path = self.path(chosen[0]) or ""
        if not os.path.exists(path):
            raise UserError(f'"{chosen[0]}" is {path}, which does not exist. Correct the path.')
        if self["executable"] and not shutil.which(path):
            raise UserError(f'"executable" is {path}, which cannot be run. Make it executable.')
        if self["program"] and is_elf(path):
            raise UserError(
                f'"program" is {path}, a native program, but must be the Python script. Name an '
                'interpreter in "python", and a program that embeds Python in "executable".'
            )
        return [path, *self.words("args")]

    def interpreter(self, environment: dict[str, str]) -> list[str]:
        """The start of the command line."""
        if self["executable"]:
            return []
        given = self["python"] or "python3"
        name, *options = [given] if isinstance(given, str) else given
        name = os.path.expanduser(name)
        # Not resolved further: a venv's interpreter is a link, and is known by where the link is.
        found = shutil.which(
            os.path.join(self.path("cwd") or "", name) if "/" in name else name, path=environment.get("PATH")
        )
        if found is None:
            raise UserError(
                f'The interpreter {name} was not found, or cannot be run. Set "python" to its path.'
            )
        return [os.path.abspath(found), *options, *self.words("pythonArgs")]

    def environment_changes(self) -> dict[str, str | None]:
        changes: dict[str, str | None] = {}
        if path := self.path("envFile"):
            import dotenv

            try:
                with open(path, encoding="utf-8-sig") as file:
                    changes = {
                        name: value
                        for name, value in dotenv.dotenv_values(stream=file).items()
                        if value is not None
                    }
            except OSError as error:
                raise UserError(f'"envFile" is {path}, which cannot be read: {error.strerror}.') from error
            except UnicodeError as error:
                raise UserError(f'"envFile" is {path}, which is not UTF-8 text. Save it as UTF-8.') from error
        changes |= {
            name: None if value is None else str(value) for name, value in (self["env"] or {}).items()
        }
        for name, value in changes.items():
            if not name or "=" in name or "\0" in name + (value or ""):
                raise UserError(f'{name!r} cannot be an environment variable. Check "env" and "envFile".')
        return changes

    @property
    def source_map(self) -> dict[str, str]:
        pairs = (self["sourceFileMap"] or {}).items()
        return {
            old: os.path.expanduser(new if isinstance(new, str) else new["editorPath"]) for old, new in pairs
        }

    @property
    def source_roots(self) -> list[str]:
        program = self.path("program") or self.path("executable")
        workspace = self.given.get("workspaceFolder")
        roots = [self.path("cwd"), workspace, program and os.path.dirname(program)]
        return [root for root in roots if isinstance(root, str)] or [os.getcwd()]

    @property
    def library_folders(self) -> list[str]:
        return list(filter(None, (self["additionalSOLibSearchPath"] or "").replace(";", ":").split(":")))


def is_elf(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False


def _unknown(name: str) -> str:
    import difflib

    by_lower = {key.lower(): key for key in KEYS}
    nearest = difflib.get_close_matches(name.lower(), by_lower, 1, 0)[0]
    return f'The key "{name}" is unknown and has no effect. The nearest known key is "{by_lower[nearest]}".\n'
