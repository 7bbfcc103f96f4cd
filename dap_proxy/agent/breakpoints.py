"""Python breakpoints: where each lands, and whether a pass through it counts."""

from __future__ import annotations

import posix
import sys
from itertools import count

from . import holders, rules, templates
from .copies import read
from .environment import as_bytes, as_text
from .frames import error_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .agent import Agent
    from .connection import Json

_Code = type(error_text.__code__)
_OUTDATED = "The file was saved after the program had started, so its lines may not match the code that runs."
_NOT_USERS = 'This file is not your code. Set "justMyCode": false, or change "rules".'
_ABSENT = "The file does not exist. The breakpoint binds if the program creates it and runs it."
_COMPILED = (
    "torch.compile has compiled this line into a graph, so it does not run as Python. To stop here, set "
    "TORCH_COMPILE_DISABLE=1 in the program's environment, or mark the function with @torch.compiler.disable."
)
_DYNAMO = "/torch/_dynamo/symbolic_convert.py"
# The compiler's flag for `await` outside a function, which a notebook's cell may have.
_TOP_LEVEL_AWAIT = 0x2000
# Among the lines of a file, this says that its code renders a template that has breakpoints.
ANY_LINE = 0
_IGNORE_ALL = ("ignore", None, Warning, None, 0)


class NoWarnings:
    """In this context, a warning is neither shown to the program nor raised."""

    def __enter__(self) -> None:
        module = sys.modules.get("warnings") or sys.modules.get("_warnings") or sys
        self._filters = vars(module).get("filters", [])
        self._filters.insert(0, _IGNORE_ALL)

    def __exit__(self, *_: object) -> None:
        self._filters.remove(_IGNORE_ALL)


def compile_quietly(source: str | bytes, path: str, mode: str, flags: int = 0) -> CodeType:
    """Without the warnings, which are the program's to get when it compiles the text itself."""
    with NoWarnings():
        code: CodeType = compile(source, path, mode, flags, dont_inherit=True)
        return code


def with_nested(code: CodeType) -> list[CodeType]:
    codes = [code]
    for each in codes:
        codes += (constant for constant in each.co_consts if isinstance(constant, _Code))
    return codes


def _imported_files() -> list[str]:
    spaces = (vars(each) for each in sys.modules.copy().values() if type(each) is type(sys))
    return [file for space in spaces if type(file := space.get("__file__")) is str]


def lines_of(code: CodeType) -> set[int]:
    return {line for _, _, line in code.co_lines() if line}


class _Expression:
    def __init__(self, text: str) -> None:
        """Raises SyntaxError."""
        codes = with_nested(compile_quietly(text.strip(), "<breakpoint>", "eval"))
        self._code, self._has_scopes = codes[0], len(codes) > 1
        self._names = {name for code in codes for name in code.co_names}
        # These can reach any variable.
        self._needs_all = bool(self._names & {"locals", "vars", "dir", "eval"})

    def evaluate(self, agent: Agent, frame: FrameType) -> object:
        variables = agent.frames.variables(frame, None if self._needs_all else self._names)
        if self._has_scopes:
            # A comprehension or a lambda sees globals only.
            return eval(self._code, {**frame.f_globals, **variables})
        return eval(self._code, frame.f_globals, variables)


class Breakpoint:
    def __init__(self, agent: Agent, spec: Json) -> None:
        self._agent = agent
        self.id: int = spec["id"]
        # What is the same for it in every session.
        self.key = repr({**spec, "id": 0})
        self.function: str = spec.get("function", "")
        # Where it has landed. Later edits of the file do not move it.
        self.line: int | None = None
        self.path: str = spec.get("path", "")
        self.wanted_line: int = spec.get("line", 0)
        self.doubt = ""
        # Why it has no line, or why it is not expected to stop there.
        self.obstacle = ""
        # Without a GIL, `+=` would lose some.
        self.hits = count(1)
        self._counts = rules.hit_test(spec["hitCondition"])
        self._condition = spec["condition"].strip()
        self._log = rules.log_parts(spec["logMessage"]) if spec["logMessage"] else None
        self._expressions: dict[str, _Expression] = {}

    def _expression(self, text: str) -> _Expression:
        if text not in self._expressions:
            self._expressions[text] = _Expression(text)
        return self._expressions[text]

    def check(self) -> None:
        """Raises SyntaxError for a condition that is not Python."""
        self._expression(self._condition or "True")

    @property
    def placement(self) -> Json:
        """The line that it stops on, if any, and what the user should know."""
        return {
            "id": self.id,
            "line": None if self.obstacle else self.line,
            "message": self.obstacle or self.doubt,
        }

    def set_obstacle(self, obstacle: str) -> None:
        """For what the agent learns as the program runs."""
        if obstacle != self.obstacle:
            self.obstacle = obstacle
            self._agent.tell({"event": "placed", "placed": [self.placement]})

    def stops(self, frame: FrameType) -> bool:
        if self.obstacle:
            self.set_obstacle("")
        if "." in self.function:
            name = getattr(frame.f_code, "co_qualname", None) or self.function
            if not f".{frame.f_globals.get('__name__')}.{name}".endswith(f".{self.function}"):
                return False
        try:
            if self._condition and not self._expression(self._condition).evaluate(self._agent, frame):
                return False
        except Exception as error:
            self._agent.log(f"The breakpoint condition {self._condition!r} failed: {error_text(error)}\n")
            return True
        if not self._counts(next(self.hits)):
            return False
        if self._log is not None:
            parts = [self._shown(part, frame) if at % 2 else part for at, part in enumerate(self._log)]
            self._agent.log("".join(parts) + "\n")
        return self._log is None

    def _shown(self, text: str, frame: FrameType) -> str:
        try:
            value = self._expression(text).evaluate(self._agent, frame)
            pieces = holders.pieces(value, repr)
            return (pieces and self._agent.line_of(pieces)) or str(value)
        except Exception as error:
            return f"<{error_text(error)}>"


class _DynamoWatch(Breakpoint):
    """Sits where torch.compile takes up a line of the program's, and never stops."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent, {"id": 0, "condition": "", "hitCondition": "", "logMessage": ""})

    def stops(self, frame: FrameType) -> bool:
        """A line at which the graph breaks still runs, and its breakpoint then takes the message back."""
        variables = self._agent.frames.variables(frame, ("self", "lineno"))
        code = getattr(variables.get("self"), "f_code", None)
        lines = self._agent.engine.breakpoints.in_file(code.co_filename) if code else {}
        for breakpoint in lines.get(variables.get("lineno", 0), ()):
            breakpoint.set_obstacle(_COMPILED)
        return False


class Breakpoints:
    """One session's breakpoints, by place."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._known: dict[int, Breakpoint] = {}
        self._code_lines: dict[tuple[str, int, int], set[int]] = {}
        # By real path and line, and the same by each name that code has for its file.
        self._files: dict[str, dict[int, list[Breakpoint]]] = {}
        self._by_name: dict[str, dict[int, list[Breakpoint]]] = {}
        # The real path that a relative name had when it first ran. The program may change its folder later.
        self._relative: dict[str, str] = {}
        # Those in files that do not exist yet, by real path.
        self._waiting: dict[str, list[Breakpoint]] = {}
        # By the last part of the function's name.
        self.functions: dict[str, list[Breakpoint]] = {}

    @property
    def has_lines(self) -> bool:
        return bool(self._files or self._waiting)

    def all(self) -> list[Breakpoint]:
        return list(self._known.values())

    def _real_path(self, path: str) -> str:
        try:
            return as_text(self._agent.native.real_path(as_bytes(path)) or path)
        except ValueError:
            return path

    def in_file(self, name: str) -> dict[int, list[Breakpoint]]:
        """Takes a code object's `co_filename`."""
        # Another thread may replace both meanwhile.
        by_name, files = self._by_name, self._files
        if name not in by_name:
            lines = self._find(name, files) if self.has_lines else {}
            if lines and rules.is_template(name):
                lines = {ANY_LINE: []}
            elif name.endswith(rules.DJANGO_FILE) and any(map(rules.is_template, [*files, *self._waiting])):
                lines = {**lines, ANY_LINE: []}
            by_name[name] = lines
        return by_name[name]

    def in_template(self, name: str, line: int) -> list[Breakpoint]:
        return self._find(name, self._files).get(line, []) if self.in_file(name) else []

    def _find(self, name: str, files: dict[str, dict[int, list[Breakpoint]]]) -> dict[int, list[Breakpoint]]:
        if name.endswith(_DYNAMO):
            before, found, _ = (read(name) or b"").partition(b"def starts_line(")
            watch: list[Breakpoint] = [_DynamoWatch(self._agent)]
            return ({before.count(b"\n") + 2: watch} if found else {}) | files.get(self._real_path(name), {})
        real = self._real_path(self._agent.rule.original(name))
        if not name.startswith(("/", "<")):
            real = self._relative.setdefault(name, real)
        for breakpoint in self._waiting.pop(real, ()):
            obstacle = self._place(breakpoint, files)
            # The module that is being imported is new, however late its file was written.
            breakpoint.doubt = ""
            breakpoint.set_obstacle(obstacle)
        for breakpoint, obstacle in self._left_behind(name):
            breakpoint.set_obstacle(obstacle)
        return files.get(real, {})

    def _left_behind(self, name: str) -> list[tuple[Breakpoint, str]]:
        """The breakpoints in a source file that differs from this installed copy of it."""
        rule = self._agent.rule
        paths = rule.copies.namesakes(name) if rule.original(name) == name else []
        obstacle = f"The program runs {name}, whose text differs from this file's. Install it again."
        return [(each, obstacle) for each in self._known.values() if each.line and each.path in paths]

    def replace(self, specs: list[Json]) -> list[Json]:
        """Swaps in the whole set at once, so that a breakpoint that stays is never absent.

        Gives the placement of each line breakpoint.
        """
        self._known = {it["id"]: self._known.get(it["id"]) or Breakpoint(self._agent, it) for it in specs}
        files: dict[str, dict[int, list[Breakpoint]]] = {}
        functions: dict[str, list[Breakpoint]] = {}
        waiting: dict[str, list[Breakpoint]] = {}
        on_lines = [each for each in self._known.values() if not each.function]
        self._agent.rule.note_breakpoints(each.path for each in on_lines)
        for breakpoint in self._known.values():
            if breakpoint.function:
                functions.setdefault(breakpoint.function.rpartition(".")[2], []).append(breakpoint)
                continue
            had_landed, obstacle = breakpoint.line, self._place(breakpoint, files)
            breakpoint.obstacle = obstacle or (breakpoint.obstacle if had_landed else "")
            if obstacle == _ABSENT:
                waiting.setdefault(self._real_path(breakpoint.path), []).append(breakpoint)
        ends = tuple("/" + each.path.rpartition("/")[2] for each in on_lines)
        for name in (file for file in _imported_files() if file.endswith(ends)) if ends else ():
            for breakpoint, obstacle in self._left_behind(name):
                breakpoint.obstacle = obstacle
        self._files, self._waiting, self._by_name, self.functions = files, waiting, {}, functions
        return [each.placement for each in on_lines]

    def _place(self, breakpoint: Breakpoint, files: dict[str, dict[int, list[Breakpoint]]]) -> str:
        """Enters it in `files`, or gives the reason why it has no place."""
        path, wanted = breakpoint.path, breakpoint.wanted_line
        try:
            breakpoint.check()
        except SyntaxError as error:
            return f"The condition is not a Python expression: {error.msg}."
        try:
            line = breakpoint.line or min((at for at in self._lines(path) if at >= wanted), default=None)
        except FileNotFoundError:
            return _ABSENT
        except (OSError, SyntaxError, ValueError) as error:
            return f"The file cannot be read as Python: {error_text(error)}"
        if not self._agent.rule.is_users(path):
            return _NOT_USERS
        if line is None:
            return "There is no code on this line or after it."
        if not breakpoint.line and self._is_outdated(path):
            breakpoint.doubt = _OUTDATED
        breakpoint.line = line
        files.setdefault(self._real_path(path), {}).setdefault(line, []).append(breakpoint)
        return ""

    def _lines(self, path: str) -> set[int]:
        """Those that run. Raises OSError, SyntaxError or ValueError for a bad file."""
        status = posix.stat(path)
        version = path, status.st_mtime_ns, status.st_size
        if version not in self._code_lines and rules.is_template(path):
            self._code_lines[version] = templates.tagged_lines((read(path) or b"").decode("latin-1"))
        elif version not in self._code_lines:
            with open(path, "rb") as file:
                codes = with_nested(compile_quietly(file.read(), path, "exec", _TOP_LEVEL_AWAIT))
            self._code_lines[version] = {line for code in codes for line in lines_of(code)}
        return self._code_lines[version]

    def _is_outdated(self, path: str) -> bool:
        """Whether a module's file has been saved since the agent came, and the program has the module."""
        return posix.stat(path).st_mtime > self._agent.native.facts["since"] and path in _imported_files()
