"""The keys of debugpy and cppdbg that dap-proxy does not act on, and what to use in their place.

Such a key never fails a launch. It gets a remark, unless its value asks for what happens anyway.
"""

from typing import Any

from attrs import frozen

from dap_proxy.protocol.wire import Json


@frozen
class Foreign:
    advice: str
    # The values that ask for what dap-proxy does by itself.
    usual: tuple[Any, ...] = (False, [], {})


def _each(names: str, advice: str, *usual: Any) -> dict[str, Foreign]:
    return dict.fromkeys(names.split(), Foreign(advice, usual) if usual else Foreign(advice))


FOREIGN = {
    # debugpy
    **_each("autoReload", "Restart the session to run edited code.", {}, {"enable": False}),
    **_each("autoStartBrowser", 'In VS Code, use "serverReadyAction".'),
    **_each("breakOnSystemExitZero", 'List the codes to stop for in "breakOnSystemExit".'),
    **_each("guiEventLoop", "Windows do not respond during a stop. Call plt.pause(1) to draw one.", "none"),
    **_each("logToFile logging", "Start dap-proxy with --log FILE, or set python-cpp.logFile in VS Code."),
    **_each("sudo", "The program runs as you. To debug it as root, start dap-proxy as root."),
    **_each("steppingResumesAllThreads stopAllThreadsOnSuspend", "Threads stop and resume together.", True),
    **_each("terminateChildProcesses", "Stop ends the children too. Disconnect leaves them running.", True),
    # cppdbg
    **_each("visualizerFile", 'Natvis is not read. Load a pretty-printer in "setupCommands".'),
    **_each(
        "miDebuggerArgs customLaunchSetupCommands postRemoteConnectCommands",
        'Put commands for the native debugger in "setupCommands".',
    ),
    **_each(
        "miDebuggerServerAddress useExtendedRemote debugServerPath debugServerArgs serverStarted "
        "serverLaunchTimeout pipeTransport",
        "The program runs where dap-proxy does. Start dap-proxy on the other machine, through ssh.",
    ),
    **_each("deploySteps", 'In VS Code, use "preLaunchTask".'),
    **_each("stopAtConnect", 'Use "stopOnEntry" for a launch, and Pause after an attach.'),
    **_each("symbolLoadInfo", "A library's symbols are loaded when a breakpoint or a stack needs them."),
    **_each("hardwareBreakpoints", "Only data breakpoints use the processor's debug registers."),
}

# These set up a part of those debuggers that dap-proxy does not have, or a thing that needs no setting here.
NEEDLESS = frozenset(
    """django jinja pyramid gevent
    debugAdapterPath debugAdapterPython debugAdapterHost debugLauncherPath debugLauncherPython
    debugpyArgs linuxAttachPreferLldb terminalQuoteCharacter resolveSymlinks targetArchitecture
    launchCompleteCommand showDisplayString filterStdout filterStderr avoidWindowsConsoleRedirection svdPath
    unknownBreakpointHandling""".split()  # noqa: SIM905
)


def remark(name: str, given: Json) -> str | None:
    if given[name] in FOREIGN[name].usual:
        return None
    return f'"{name}" has no effect. {FOREIGN[name].advice}'
