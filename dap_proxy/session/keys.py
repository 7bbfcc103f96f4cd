"""The launch keys. Configurations are checked against this table, and the editors' schema is made from it."""

from typing import Any

from attrs import frozen

from dap_proxy.protocol.wire import Json

LAUNCH, ATTACH = "launch", "attach"
_BOTH = (LAUNCH, ATTACH)


@frozen
class Key:
    # The part of JSON Schema that `config.check` knows: type, enum, items, properties, required and
    # additionalProperties.
    schema: Json
    description: str
    requests: tuple[str, ...] = _BOTH
    default: Any = None


_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_PRESENTATION = {"type": "string", "enum": ["group", "inline", "hide"]}
_ADDRESS = {
    "type": "object",
    "properties": {"host": _TEXT, "port": {"type": ["integer", "string"]}},
    "required": ["port"],
}
_WORDS = {"type": ["array", "string"], "items": {"type": ["string", "number"]}}


def _objects(required: list[str], **properties: Json) -> Json:
    return {"type": "array", "items": {"type": "object", "properties": properties, "required": required}}


KEYS = {
    "program": Key(_TEXT, "The Python script to run.", (LAUNCH,)),
    "module": Key(_TEXT, "The module to run, as with python -m.", (LAUNCH,)),
    "code": Key(
        {"type": ["string", "array"], "items": _TEXT}, "Python code to run, as with python -c.", (LAUNCH,)
    ),
    "executable": Key(
        _TEXT, "A native program that embeds Python, run in place of the interpreter.", (LAUNCH,)
    ),
    "args": Key(_WORDS, "The program's arguments. A string is split as a shell would split it.", (LAUNCH,)),
    "python": Key(
        {"type": ["string", "array"], "items": _TEXT},
        "The interpreter, or a script that ends by running it. "
        "The default is the workspace's venv, else python3.",
        (LAUNCH,),
    ),
    "pythonArgs": Key(_WORDS, "Options for the interpreter.", (LAUNCH,)),
    "cwd": Key(_TEXT, "The working folder. The default is the script's folder."),
    "env": Key(
        {"type": "object", "additionalProperties": {"type": ["string", "number", "null"]}},
        "Environment variables. null removes one.",
        (LAUNCH,),
    ),
    "environment": Key(
        _objects(["name", "value"], name=_TEXT, value={"type": ["string", "number", "null"]}),
        "Environment variables as cppdbg writes them. env overrides them.",
        (LAUNCH,),
    ),
    "envFile": Key(_TEXT, "A file of NAME=value lines. env overrides it.", (LAUNCH,)),
    "console": Key(
        {"type": "string", "enum": ["internalConsole", "integratedTerminal", "externalTerminal"]},
        "Where the program's input and output go. input() needs a terminal.",
        (LAUNCH,),
        "internalConsole",
    ),
    "consoleName": Key(_TEXT, "The title of the terminal.", (LAUNCH,), "Python+C++"),
    "externalConsole": Key(_FLAG, "cppdbg's way to ask for an external terminal.", (LAUNCH,), False),
    "stopOnEntry": Key(_FLAG, "Stop at the first line of your Python code.", (LAUNCH,), False),
    "onTerminate": Key(
        {"type": "string", "enum": ["KeyboardInterrupt", "kill"]},
        "Whether Stop lets the program unwind, as Ctrl-C does, or kills it at once.",
        (LAUNCH,),
        "KeyboardInterrupt",
    ),
    "noDebug": Key(_FLAG, "Run without debugging.", (LAUNCH,), False),
    "processId": Key({"type": ["integer", "string"]}, "The process to attach to.", (ATTACH,)),
    "connect": Key(
        _ADDRESS, "The address of a dap-proxy run --listen or a debugpy --listen on this machine.", (ATTACH,)
    ),
    "listen": Key(_ADDRESS, "The loopback address on which to wait for debugpy.connect().", (ATTACH,)),
    "host": Key(_TEXT, "The older spelling of connect.host.", (ATTACH,)),
    "port": Key({"type": ["integer", "string"]}, "The older spelling of connect.port.", (ATTACH,)),
    "coreDumpPath": Key(_TEXT, "A core file to look at."),
    "justMyCode": Key(
        _FLAG,
        "Step only through your own code. With false, steps also enter libraries in both languages.",
        default=True,
    ),
    "debugStdLib": Key(_FLAG, "The older way to turn justMyCode off.", default=False),
    "debugOptions": Key(
        {"type": "array", "items": _TEXT}, "The older way to set flags. DebugStdLib and StopOnEntry count."
    ),
    "subProcess": Key(_FLAG, "Open a debug session for each Python child process.", default=True),
    "ranks": Key(
        {"type": "array", "items": {"type": "integer"}},
        "The ranks of torchrun, MPI or Slurm that get a session. The default is all.",
    ),
    "showReturnValue": Key(_FLAG, "Show what a Python function returned after a step.", default=True),
    "redirectOutput": Key(
        _FLAG, "Copy the output of a program in a terminal to the debug console too.", default=False
    ),
    "variablePresentation": Key(
        {
            "type": "object",
            "properties": dict.fromkeys(("all", "special", "function", "class", "protected"), _PRESENTATION),
        },
        "Whether each kind of Python variable is put in a group, listed with the others, or hidden.",
    ),
    "breakOnSystemExit": Key(
        {
            "type": "array",
            "items": {
                "type": ["integer", "null", "object"],
                "properties": dict.fromkeys(("from", "to"), {"type": "integer"}),  # noqa: RUF024
            },
        },
        "The codes, or ranges of codes, for which the exception filters stop at a SystemExit.",
    ),
    "rules": Key(
        _objects(["include"], include=_FLAG, path=_TEXT, module=_TEXT),
        "Source files or Python modules to step through or skip, by glob pattern.",
    ),
    "pathMappings": Key(
        _objects(["localRoot", "remoteRoot"], localRoot=_TEXT, remoteRoot=_TEXT),
        "Pairs of a folder as the editor sees it and the same folder where dap-proxy runs.",
    ),
    "MIMode": Key(
        {"type": "string", "enum": ["gdb", "lldb"]}, "The native debugger. The default is gdb, if installed."
    ),
    "miDebuggerPath": Key(_TEXT, "The gdb or lldb-dap to use."),
    "setupCommands": Key(
        _objects(["text"], text=_TEXT, description=_TEXT, ignoreFailures=_FLAG),
        "Commands for the native debugger, run before it attaches.",
    ),
    "sourceFileMap": Key(
        {
            "type": "object",
            "additionalProperties": {
                "type": ["string", "object"],
                "properties": {"editorPath": _TEXT},
                "required": ["editorPath"],
            },
        },
        "From a folder where native code was built to the folder that has its sources now.",
    ),
    "additionalSOLibSearchPath": Key(
        _TEXT, "Folders, separated by ; or :, with copies of libraries that have since moved or been deleted."
    ),
    "debuginfod": Key(
        {"type": "object", "properties": {"enabled": _FLAG, "timeout": {"type": "integer"}}},
        "Download missing debug files from the servers in DEBUGINFOD_URLS. timeout is in seconds.",
    ),
}

# Keys that editors add for themselves.
EDITORS_OWN = frozenset(
    """type request name preLaunchTask postDebugTask presentation internalConsoleOptions serverReadyAction
    debugServer suppressMultipleSessionWarning linux osx windows workspaceFolder clientOS purpose options
    dap-server-path environment-variables program-to-start""".split()  # noqa: SIM905
)
# The spellings of cppdbg, and older ones that debugpy still takes.
ALIASES = {
    "pythonPath": "python",
    "pid": "processId",
    "stopAtEntry": "stopOnEntry",
    "consoleTitle": "consoleName",
}
