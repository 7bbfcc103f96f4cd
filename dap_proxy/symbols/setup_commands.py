"""The `setupCommands` that concern dap-proxy itself, since it steps and reads debug files on its own."""

import fnmatch
import re
import shlex
from collections.abc import Iterable

from attrs import frozen

from dap_proxy.binary.elf import SYSTEM_DEBUG_FOLDER
from dap_proxy.binary.names import qualified
from dap_proxy.errors import UserError

_SKIP = re.compile(r"\s*skip\s+(?!(?:enable|disable|delete)\b)(\S.*?)\s*$")
_SKIP_OPTIONS = {"-fi": "file", "-gfi": "glob", "-fu": "function", "-rfu": "pattern"}
_SKIP_OPTIONS |= {"-file": "file", "-gfile": "glob", "-function": "function", "-rfunction": "pattern"}
_DEBUG_FOLDERS = re.compile(r"\s*(?:set|-gdb-set)\s+debug-file-directory\s+(\S.*?)\s*$")


@frozen
class Skip:
    """One `skip` command of gdb's. Code is skipped if it matches every part that is given."""

    file: str = ""
    glob: str = ""
    function: str = ""
    pattern: str = ""

    @property
    def is_for_whole_files(self) -> bool:
        return not (self.function or self.pattern)

    def matches_file(self, path: str) -> bool:
        """As in gdb, a relative name stands for the last components of a path."""
        if self.glob:
            wanted, parts = self.glob.split("/"), path.split("/")
            return len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, parts[::-1], wanted[::-1]))
        return not self.file or path == self.file or path.endswith(f"/{self.file}")

    def matches(self, path: str, function: str) -> bool:
        if self.function and self.function not in (function, qualified(function)):
            return False
        # A template function's name may begin with its return type.
        is_found = any(re.search(self.pattern, name) for name in (function, qualified(function)))
        return is_found and self.matches_file(path)


def parse_skip(command: str) -> Skip | None:
    """None for any other command."""
    match = _SKIP.match(command)
    if not match:
        return None
    first, _, rest = match[1].partition(" ")
    if first in ("file", "function") and rest:
        return Skip(**{first: rest.strip()})
    if not first.startswith("-"):
        return Skip(function=match[1])
    try:
        words = shlex.split(match[1])
        skip = Skip(**{_SKIP_OPTIONS[key]: value for key, value in zip(words[::2], words[1::2], strict=True)})
        re.compile(skip.pattern)
    except (KeyError, ValueError, re.error) as error:
        raise UserError("skip takes -file FILE, -gfile GLOB, -function NAME and -rfunction REGEX.") from error
    return skip


def debug_folders(commands: Iterable[str]) -> list[str]:
    """The folders that `set debug-file-directory` names."""
    matches = filter(None, map(_DEBUG_FOLDERS.match, commands))
    return [folder for match in matches for folder in match[1].split(":") if folder]


def debug_folders_command(folders: Iterable[str]) -> str:
    """The command that has the debugger look where dap-proxy does."""
    return "set debug-file-directory " + ":".join([*folders, SYSTEM_DEBUG_FOLDER])
