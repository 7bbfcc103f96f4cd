"""Where a run's debug files come from, and the user's commands that set the native debugger up."""

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.session.config import Config
from dap_proxy.symbols.choices import Choices
from dap_proxy.symbols.debuginfod import Debuginfod
from dap_proxy.symbols.observer import Observer
from dap_proxy.symbols.setup_commands import debug_folders, debug_folders_command, parse_skip


class Setup:
    def __init__(self, config: Config, observer: Observer) -> None:
        self._commands = config["setupCommands"] or ()
        self._observer = observer
        self.choices = Choices(config["rules"] or ())
        self.folders = debug_folders(each["text"] for each in self._commands)
        self.debuginfod: Debuginfod | None = None
        if (config["debuginfod"] or {}).get("enabled"):
            seconds = config.number("debuginfod.timeout", config["debuginfod"].get("timeout", 30))
            self.debuginfod = Debuginfod(seconds, observer)
            self.folders.append(str(self.debuginfod.folder))

    async def set_up(self, native: Debugger) -> None:
        for command in self._commands:
            try:
                if skip := parse_skip(command["text"]):
                    self.choices.skipped.append(skip)
                elif said := await native.command(command["text"], None):
                    self._observer.say(said.rstrip("\n") + "\n")
            except UserError as error:
                if not command.get("ignoreFailures"):
                    raise UserError(
                        f"The setup command {command['text']!r} failed: {error} "
                        'Correct it, or give it "ignoreFailures": true.'
                    ) from error
        if self.folders:
            await native.command(debug_folders_command(self.folders), None)
