"""The command line and the environment of a launch."""

import os
import sys

from attrs import frozen

from dap_proxy.agent.environment import UNBUFFERED, is_isolated, with_agent, without_agent
from dap_proxy.protocol.wire import Json
from dap_proxy.session.config import Config, is_elf
from dap_proxy.session.editor import Editor
from dap_proxy.session.environment import SEARCH_PATHS

_SCRIPT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "agent", "launcher.py")
LAUNCHER = [sys.executable, "-I", "-S", _SCRIPT]


def _is_interpreter(path: str, is_script: bool) -> bool:
    """A version manager's shim counts as one."""
    return "/shims/" in path if is_script else os.path.basename(path).startswith(("python", "pypy"))


def _terminal_orders(config: Config, command: list[str], environment: dict[str, str]) -> Json:
    """A search path keeps the terminal's folders, after those in `front`, unless the entry has cleared it."""
    changes = config.environment_changes()
    ours = {name: value for name, value in environment.items() if os.environ.get(name) != value}
    own = {name: value or "" for name, value in config.environment_changes(inherited={}).items()}
    front = own if config["noDebug"] else with_agent(own, "")
    joined = {
        name: front[name] for name in SEARCH_PATHS if front.get(name) and changes.get(name, "inherited")
    }
    return {"command": command, "env": {**changes, **ours}, "front": joined}


@frozen
class Launch:
    command: list[str]
    target: list[str]
    cwd: str
    environment: dict[str, str]
    # The debugger attaches before the first instruction and injects the agent, since PYTHONPATH may not
    # reach the interpreter: it is embedded, isolated, or behind a script.
    from_first_instruction: bool
    in_terminal: bool
    # What the launcher in a terminal is told once it has connected. An editor would type it into the shell,
    # and so fill the screen and the history with long paths and with the secrets of an `envFile`.
    terminal_orders: Json
    # The command is not a Python, but will start one. See `wrappers.py`.
    is_wrapped: bool
    is_script: bool

    @classmethod
    def of(cls, config: Config, editor: Editor, address: str) -> "Launch":
        target = config.target()
        merged = {**without_agent(dict(os.environ)), **config.environment_changes()}
        environment = {name: value for name, value in merged.items() if value is not None}
        interpreter = config.interpreter(environment)
        in_terminal = config["console"] != "internalConsole" and bool(
            editor.traits.get("supportsRunInTerminalRequest")
        )
        if not in_terminal or config["redirectOutput"]:
            # Output must be there to read at a stop. This unbuffers C's streams too.
            environment.setdefault("PYTHONUNBUFFERED", UNBUFFERED)
        early = is_wrapped = False
        is_script = bool(interpreter) and not is_elf(interpreter[0])
        if not config["noDebug"]:
            environment = with_agent(environment, address)
            is_plain = interpreter and _is_interpreter(interpreter[0], is_script)
            is_wrapped = bool(interpreter) and not is_plain
            early = not is_plain or is_isolated(interpreter[1:])
            if is_plain and not config["justMyCode"]:
                # A frozen module has no file to break in.
                interpreter.insert(1, "-Xfrozen_modules=off")
        command = [*interpreter, *target]
        orders = _terminal_orders(config, command, environment) if in_terminal else {}
        if in_terminal:
            command = [*LAUNCHER, address]
        elif early:
            command = [*LAUNCHER, "launch", address, command[0], *command]
        return cls(
            command,
            target,
            config.cwd,
            environment,
            early,
            in_terminal,
            orders,
            is_wrapped,
            is_script,
        )

    async def run_in_terminal(self, config: Config, editor: Editor) -> None:
        kind = "external" if config["console"] == "externalTerminal" else "integrated"
        arguments = {"kind": kind, "title": config["consoleName"], "cwd": self.cwd, "args": self.command}
        await editor.ask("runInTerminal", arguments)
