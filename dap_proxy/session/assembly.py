"""Puts a runner and all below it together, for the program or for a dormant child."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from dap_proxy import syscalls
from dap_proxy.agent.rules import PythonRule
from dap_proxy.agent_client.listener import Listener
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.control.recovery import Restart
from dap_proxy.control.runner import Runner
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.journal import TrapLog
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.protocol.wire import Json
from dap_proxy.session.config import Config
from dap_proxy.session.hits import HitEvaluator
from dap_proxy.session.launching import LAUNCHER
from dap_proxy.session.setup import Setup
from dap_proxy.symbols import provenance
from dap_proxy.symbols.code import Code
from dap_proxy.symbols.container import ContainerPaths
from dap_proxy.symbols.observer import Observer
from dap_proxy.symbols.sources import Location, Sources
from dap_proxy.target.events import Stop
from dap_proxy.target.run_loop import Lock
from dap_proxy.target.target import Target
from dap_proxy.waiting import Signal

if TYPE_CHECKING:
    from dap_proxy.native.tracer import Tracer


class _Nobody:
    """A child's own session says again whatever is worth saying."""

    def say(self, text: str, location: Location | None = None) -> None:
        pass

    async def log(self, text: str, location: Location | None = None) -> None:
        pass

    def printed(self, text: str, stream: str) -> None:
        pass

    def progress(self, title: str) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def values_changed(self) -> None:
        pass

    def libraries_changed(self, library: Library, reason: str) -> None:
        pass


class Assembly:
    def __init__(
        self, config: Config, setup: Setup, listener: Listener, addresses: str, is_owned: bool
    ) -> None:
        """`is_owned` says that the program ends with the session."""
        self._config = config
        self._setup = setup
        self._listener = listener
        self._addresses = addresses
        self._is_owned = is_owned
        # The name of the native debugger, once it has been chosen.
        self.backend = ""
        self.trap_log = TrapLog(syscalls.memfd_create("dap-proxy-traps"))
        # The files that dormant children have loaded, each opened and parsed once.
        self._shared: dict[str, Library] = {}

    def runner(
        self,
        process: Process,
        native: Debugger,
        table: BreakpointTable,
        lock: Lock,
        observer: Observer,
        on_stop: Callable[[Stop], None],
        restart_debugger: Restart | None = None,
    ) -> Runner:
        config, setup, is_dormant = self._config, self._setup, not native.reads_symbols
        folders = [*config.library_folders, *setup.folders]
        libraries = Libraries(process, folders, self._shared if is_dormant else None)
        rule = PythonRule(config["justMyCode"], config["rules"] or ())
        may_be = functools.partial(provenance.may_be, libraries)
        sources = Sources(config.source_map, config.source_roots, setup.choices, may_be)
        code = Code(native, libraries, sources, rule, observer, ContainerPaths(process, config.source_map))
        target = Target(process, libraries, native, code, lock, lock.changed, observer)
        if setup.debuginfod and not is_dormant:
            target.watchers.append(setup.debuginfod.libraries_changed)
        runner = Runner(
            target, table, self._agent_options(is_dormant), on_stop, HitEvaluator, restart_debugger
        )
        runner.agent.listen_beside = self._listener.listen_beside
        return runner

    def unseen_runner(self, tracer: "Tracer", table: BreakpointTable, changed: Signal) -> Runner:
        return self.runner(LiveProcess(tracer.pid), tracer, table, Lock(changed), _Nobody(), lambda _: None)

    def _agent_options(self, is_dormant: bool) -> Json:
        config = self._config
        return {
            **{name: config[name] for name in ("justMyCode", "subProcess", "showReturnValue")},
            **{name: config[name] for name in ("variablePresentation", "breakOnSystemExit")},
            "isDebugpysClient": bool(config["connect"] or config["listen"]),
            "hasOutputInConsole": config.has_output_in_console,
            "rules": config["rules"] or [],
            "launcher": LAUNCHER,
            "addresses": self._addresses,
            "proxy": os.getpid(),
            "outlivesProxy": not self._is_owned,
            "isDormant": is_dormant,
        }
