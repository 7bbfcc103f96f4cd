"""A launch or attach configuration, checked."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from dap_proxy.agent.environment import without_agent
from dap_proxy.agent_client.debugpy_adapter import Debugpy
from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.wire import Json
from dap_proxy.session import foreign_keys, interpreters
from dap_proxy.session.environment import Changes, combine, read_file
from dap_proxy.session.keys import ALIASES, ATTACH, EDITORS_OWN, KEYS, LAUNCH

# The listener's address of the session whose child this one debugs.
PARENT = "__parent"
# How alike two keys must be, from 0 to 1, for one to be offered in place of the other.
_NEAR = 0.75
_LAST_PORT = 65535
# What a shell would act on, outside quotes.
_SHELL_SYNTAX = re.compile(r"""^(?:[^"'\\]|\\.|"[^"]*"|'[^']*')*?[$*<>|]""")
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
        # An empty string counts as absent, as editors fill in unset variables with it.
        present = {name: value for name, value in given.items() if value not in (None, "")}
        self.given = {ALIASES[name]: value for name, value in present.items() if name in ALIASES}
        self.given |= {name: value for name, value in present.items() if name not in ALIASES}
        for name, value in self.given.items():
            if name in KEYS:
                check(name, value, KEYS[name].schema)
        self.given = _implied_by_older_keys(self.given) | self.given
        if request == LAUNCH and self["console"] == "internalConsole":
            # The sessions of child processes learn from this where the output goes.
            self.given["redirectOutput"] = True
        if self["rules"]:
            self.given["rules"] = [_with_contents(rule) for rule in self["rules"]]
        # What `connect` has reached.
        self.debugpy: Debugpy | None = None

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, KEYS[name].default)

    @property
    def warnings(self) -> list[str]:
        """Ask once the paths have been translated."""
        remarks = [*(_remark(name, self.given) for name in self.given), *self._env_file[1]]
        if isinstance(self["args"], str) and _SHELL_SYNTAX.search(self["args"]):
            remarks.append(
                '"args" is only split into words. Write ${env:NAME} for a variable, and list the files '
                "that a wildcard stands for."
            )
        if self["redirectOutput"] and not self.has_output_in_console:
            remarks.append('"redirectOutput" has no effect on an attach. The output stays where it goes now.')
        return [f"{remark}\n" for remark in remarks if remark]

    @property
    def has_output_in_console(self) -> bool:
        return bool(self["redirectOutput"]) and (self.request == LAUNCH or PARENT in self.given)

    @property
    def workspace(self) -> str | None:
        """The editor's project folder. The command line has none."""
        folder = self.given.get("workspaceFolder")
        return folder if isinstance(folder, str) else None

    def path(self, name: str) -> str | None:
        """Relative to `cwd`."""
        if not self[name]:
            return None
        base = "" if name == "cwd" else self.path("cwd") or ""
        return os.path.abspath(os.path.join(base, os.path.expanduser(self[name])))

    @property
    def maps_folder_of_process(self) -> bool:
        """Whether `path_mappings` has to wait until the process of an attach has been found."""
        is_live = self.request == ATTACH and not self["coreDumpPath"]
        return is_live and any(each["remoteRoot"] == "." for each in self["pathMappings"] or ())

    def path_mappings(self, pid: int = 0) -> list[tuple[str, str]]:
        """Pairs of the editor's folder and ours. A `remoteRoot` of "." is the program's working folder."""
        pairs = []
        for each in self["pathMappings"] or ():
            theirs, ours = each["localRoot"], each["remoteRoot"]
            if ours == "." and pid:
                with contextlib.suppress(OSError):
                    ours = os.readlink(f"/proc/{pid}/cwd")
            elif ours == "." and self.request == LAUNCH:
                folder = self.path("cwd") or os.path.dirname(self.path("program") or "")
                if os.path.isdir(folder):
                    # A working folder inside the editor's own means that both see the same files.
                    ours = theirs if PurePath(folder).is_relative_to(theirs) else folder
            pairs.append((theirs, os.path.abspath(ours)))
        if pairs and (pid or self.request == LAUNCH):
            # The sessions of child processes inherit this, wherever those children work.
            self.given["pathMappings"] = [{"localRoot": theirs, "remoteRoot": ours} for theirs, ours in pairs]
        return pairs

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

    def address(self, name: str) -> tuple[str, int]:
        host, port = self[name].get("host") or "127.0.0.1", self.number(f"{name}.port", self[name]["port"])
        if port > _LAST_PORT:
            raise UserError(f'"{name}.port" must be at most {_LAST_PORT}, not {port}.')
        if not loopback.is_local(host):
            raise UserError(
                f'"{name}" names {host}, but a native debugger must run on the program\'s machine. '
                "Run dap-proxy there, for example over ssh, and use localhost."
            )
        return host, port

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
        given = self["python"] or interpreters.default(self.workspace)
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

    @functools.cached_property
    def _env_file(self) -> tuple[Changes, list[str]]:
        path = self.path("envFile") if self.request == LAUNCH else None
        return read_file(path) if path else ({}, [])

    def environment_changes(self, inherited: dict[str, str] | None = None) -> Changes:
        inherited = without_agent(dict(os.environ)) if inherited is None else inherited
        pairs = [(each["name"], each["value"]) for each in self["environment"] or ()]
        pairs += (self["env"] or {}).items()
        from_keys = {name: None if value is None else str(value) for name, value in pairs}
        return combine(from_keys, self._env_file[0], inherited)

    @property
    def source_map(self) -> dict[str, str]:
        pairs = (self["sourceFileMap"] or {}).items()
        return {
            old: os.path.expanduser(new if isinstance(new, str) else new["editorPath"]) for old, new in pairs
        }

    @property
    def source_roots(self) -> list[str]:
        program = self.path("program") or self.path("executable")
        roots = [self.path("cwd"), self.workspace, program and os.path.dirname(program)]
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


def _with_contents(rule: Json) -> Json:
    """A rule that names a folder is for all that lies under it."""
    return {**rule, "path": os.path.join(rule["path"], "**")} if os.path.isdir(rule.get("path", "")) else rule


def _implied_by_older_keys(given: Json) -> Json:
    implied: Json = {}
    options = given.get("debugOptions", [])
    if "port" in given and "processId" not in given:
        implied["connect"] = {name: given[name] for name in ("host", "port") if name in given}
    if given.get("externalConsole"):
        implied["console"] = "externalTerminal"
    if given.get("debugStdLib") or "DebugStdLib" in options:
        implied["justMyCode"] = False
    if "StopOnEntry" in options:
        implied["stopOnEntry"] = True
    return implied


def _remark(name: str, given: Json) -> str | None:
    """What to tell the user about a key that has no effect."""
    if name in KEYS or name in EDITORS_OWN or name in foreign_keys.NEEDLESS or name.startswith("__"):
        return None
    if name in foreign_keys.FOREIGN:
        return foreign_keys.remark(name, given)
    import difflib

    by_lower = {key.lower(): key for key in (*KEYS, *ALIASES, *EDITORS_OWN, *foreign_keys.FOREIGN)}
    near = difflib.get_close_matches(name.lower(), by_lower, 1, _NEAR)
    hint = f' Did you mean "{by_lower[near[0]]}"?' if near else ""
    return f'The key "{name}" is unknown and has no effect.{hint}'
