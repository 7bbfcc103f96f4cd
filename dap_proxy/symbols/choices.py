"""What the user has said about whose native code is whose: `rules`, gdb's `skip`, and breakpoints."""

from collections.abc import Mapping, Sequence
from typing import Any

from dap_proxy.agent.rules import matches_glob
from dap_proxy.symbols import usercode
from dap_proxy.symbols.setup_commands import Skip


class Choices:
    def __init__(self, rules: Sequence[Mapping[str, Any]] = (), skips: Sequence[Skip] = ()) -> None:
        self._rules = [(rule["path"], rule["include"]) for rule in rules if "path" in rule]
        self.skipped = list(skips)
        # A breakpoint in one of CPython's own files shows that the user works on that tree.
        self.cpython_trees: set[str] = set()

    def note_breakpoint(self, path: str) -> str | None:
        """Gives the tree that has become the user's by that, if any."""
        tree = usercode.cpython_tree(path)
        if tree is None or tree in self.cpython_trees:
            return None
        self.cpython_trees.add(tree)
        return tree

    def _verdict(self, path: str) -> bool | None:
        """The first rule that matches decides."""
        if any(skip.is_for_whole_files and skip.matches_file(path) for skip in self.skipped):
            return False
        return next((include for pattern, include in self._rules if matches_glob(pattern, path)), None)

    def is_user(self, recorded: str, path: str) -> bool:
        """For a source file that is on this machine, at `path`."""
        if (verdict := self._verdict(path)) is not None:
            return verdict
        if (tree := usercode.cpython_tree(path)) is not None:
            return tree in self.cpython_trees
        if path.endswith("module.c") and usercode.is_f2py_module(path):
            return False
        return not (usercode.is_library_source(recorded) or usercode.is_vendored(path))

    def skips(self, path: str, function: str) -> bool:
        """`path` is empty for a function without debug information."""
        is_excluded = bool(path) and self._verdict(path) is False
        return is_excluded or any(skip.matches(path, function) for skip in self.skipped)
