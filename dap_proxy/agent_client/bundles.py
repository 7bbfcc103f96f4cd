"""The code of the agent and of debugpy, packed to be written into the program's memory.

So the program needs no access to dap-proxy's files, which it lacks in a container or as another user.
`agent/loader.py` unpacks it.
"""

import importlib.util
import marshal
import os
import struct

from dap_proxy.agent.environment import FOLDER

_AGENT = "_dap_proxy_agent"
# Every supported interpreter reads this version of the format.
_MARSHAL_VERSION = 4
# All that `agent.presenter` imports of pydevd, directly or not, by package.
_PYDEVD = {
    "_pydev_bundle": (
        "_pydev_completer _pydev_filesystem_encoding _pydev_imports_tipper _pydev_tipper_common "
        "pydev_override"
    ),
    "_pydevd_bundle": (
        "pydevd_comm_constants pydevd_constants pydevd_extension_api pydevd_extension_utils pydevd_resolver "
        "pydevd_safe_repr pydevd_save_locals pydevd_suspended_frames pydevd_utils pydevd_vars pydevd_vm_type "
        "pydevd_xml"
    ),
    "pydevd_plugins": "",
    "pydevd_plugins.extensions": "",
    "pydevd_plugins.extensions.types": (
        "pydevd_helpers pydevd_plugin_numpy_types pydevd_plugin_pandas_types pydevd_plugins_django_form_str"
    ),
}

# A module's path and source, the end of the header that its bytecode must have, and any such bytecode.
_Entry = tuple[str, bytes, bytes, bytes]


def _entry(folder: str, name: str, minor: int) -> _Entry:
    path = f"{folder}/{name}.py"
    with open(path, "rb", buffering=0) as file:
        source, changed = file.readall(), int(os.fstat(file.fileno()).st_mtime)
    stamp = struct.pack("<III", 0, changed % 2**32, len(source))
    try:
        with open(f"{folder}/__pycache__/{name}.cpython-3{minor}.pyc", "rb", buffering=0) as file:
            return path, source, stamp, file.readall()
    except OSError:
        return path, source, stamp, b""


def _package(package: str, folder: str, names: list[str], minor: int) -> dict[str, _Entry]:
    return {f"{package}.{it}".removesuffix(".__init__"): _entry(folder, it, minor) for it in names}


def agent(minor: int) -> bytes:
    """For CPython 3 of that minor version."""
    names = [name.removesuffix(".py") for name in os.listdir(FOLDER) if name.endswith(".py")]
    return marshal.dumps(_package(_AGENT, FOLDER, names, minor), _MARSHAL_VERSION)


def debugpy(minor: int) -> bytes:
    spec, modules = importlib.util.find_spec("debugpy"), dict[str, _Entry]()
    assert spec and spec.origin
    for package, names in _PYDEVD.items():
        folder = os.path.join(os.path.dirname(spec.origin), "_vendored", "pydevd", *package.split("."))
        modules |= _package(package, folder, ["__init__", *names.split()], minor)
    return marshal.dumps(modules, _MARSHAL_VERSION)
