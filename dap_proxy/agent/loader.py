"""Imports the agent and debugpy so that neither they nor the program see the other's modules.

Their modules are not in `sys.modules`, and have their own copy of the built-in names, whose `__import__` is
the one below. So a test's mocks do not reach them, and the program may run a debugpy of its own.
"""

import _frozen_importlib as bootstrap
import _frozen_importlib_external as external
import _imp
import builtins
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

_PACKAGE = "_dap_proxy_agent"
_FOLDER = __file__.rpartition("/")[0]
# The agent gets its own instances of these, which a library such as gevent has not patched.
_OWN_INSTANCES = ("_ctypes", "_json", "_socket", "_thread", "atexit", "itertools", "posix")
_Module = type(sys)
_import = builtins.__import__
_modules: "dict[str, Any]" = {"__future__": _Module("__future__")}
vars(_modules["__future__"]).update(annotations=None, nested_scopes=None)
# The private top-level packages, and the modules that `agent_client.bundles` has packed.
_roots = {_PACKAGE}
_bundled: "dict[str, tuple[str, bytes, bytes, bytes]]" = {}


def _c_module(name: str) -> "ModuleType":
    spec = bootstrap.BuiltinImporter.find_spec(name)
    loaders = (external.ExtensionFileLoader, _imp.extension_suffixes())
    for folder in sys.path:
        if spec is None and isinstance(folder, str) and folder.endswith("lib-dynload"):
            spec = external.FileFinder(folder, loaders).find_spec(name)
    if spec is None or spec.loader is None:
        raise ImportError(f"The interpreter has no module {name}.")
    # Making a module of the older kind puts it into sys.modules.
    before = sys.modules.get(name)
    if before and name in ("_ctypes", "_socket"):
        return before
    module = bootstrap.module_from_spec(spec)
    spec.loader.exec_module(module)
    if before is None:
        sys.modules.pop(name, None)
    return module


def _save(path: str, bytecode: bytes) -> None:
    """Cached bytecode saves every later start the compiling, if the program can write there."""
    posix, (folder, _, name) = load("posix"), path.rpartition("/")
    try:
        if not posix.access(folder := folder + "/__pycache__", 0):
            posix.mkdir(folder)
        vars(external)["_write_atomic"](f"{folder}/{name[:-2]}{sys.implementation.cache_tag}.pyc", bytecode)
    except OSError:
        return


def _bundled_code(name: str) -> "CodeType":
    if name not in _bundled:
        raise ModuleNotFoundError(name)
    path, source, stamp, cached = _bundled[name]
    header = external.MAGIC_NUMBER + stamp
    if not cached.startswith(header):
        cached = header + marshal.dumps(compile(source, path, "exec", dont_inherit=True, optimize=0))
        _save(path, cached)
    code: CodeType = marshal.loads(memoryview(cached)[len(header) :])
    vars(_imp)["_fix_co_filename"](code, path)
    return code


def _greeting_code(name: str) -> "CodeType":
    """An interpreter that greets a session has no bundle yet, and has found these files by itself."""
    path = f"{_FOLDER}/{name.partition('.')[2] or '__init__'}.py"
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        code = external.SourceFileLoader(name, path).get_code(name)
    finally:
        sys.dont_write_bytecode = setting
    assert code
    return code


def _source_module(name: str) -> "ModuleType":
    code = _bundled_code(name) if _bundled else _greeting_code(name)
    folder, _, file = code.co_filename.rpartition("/")
    module = _modules[name] = _Module(name)
    vars(module).update(__file__=code.co_filename, __builtins__=_builtins)
    module.__path__ = [folder] if file == "__init__.py" else []
    try:
        exec(code, vars(module))
    except BaseException:
        del _modules[name]
        raise
    return module


def load(name: str) -> "Any":
    """A private module. A name that starts with a dot is one of the agent's own."""
    name = _PACKAGE + name if name.startswith(".") else name
    if name not in _modules:
        parent, _, last = name.rpartition(".")
        owner = load(parent) if parent else None
        if name not in _modules:
            _modules[name] = _c_module(name) if name in _OWN_INSTANCES else _source_module(name)
        if owner:
            setattr(owner, last, _modules[name])
    return _modules[name]


def add_packages(bundle: "dict[str, Any]", stand_ins: "dict[str, Any]") -> None:
    """Makes a bundle's packages private.

    `stand_ins` take the place of the modules of those names, or as "IMPORTER:NAME" for one importer only.
    """
    _bundled.update(bundle)
    _roots.update(name.partition(".")[0] for name in (*bundle, *stand_ins))
    _modules.update(stand_ins)


def _private_import(
    name: str, globals: "Any" = None, locals: object = None, fromlist: "Any" = None, level: int = 0
) -> "Any":
    if globals and (stand_in := _modules.get(f"{globals.get('__name__')}:{name}")):
        return stand_in
    # C code that imports passes a list, and then looks into sys.modules.
    if type(fromlist) is list or name in ("sys", "_imp", "marshal"):
        return _import(name)
    if level:
        package = globals["__name__"].rsplit(".", level - bool(globals["__path__"]))[0]
        name = f"{package}.{name}" if name else package
    top = name.partition(".")[0]
    is_agents = bool(globals and globals["__name__"].startswith(_PACKAGE))
    if not (top in _roots or top == "__future__" or (is_agents and top in _OWN_INSTANCES)):
        return load(".stdlib").import_module(name, fromlist)
    module = load(name)
    for member in fromlist or ():
        if member != "*" and not hasattr(module, member):
            setattr(module, member, load(f"{name}.{member}"))
    return module if fromlist else load(top)


_builtins = {**vars(builtins), "__import__": _private_import}
_modules[f"{_PACKAGE}.loader"] = _Module("loader")
vars(_modules[f"{_PACKAGE}.loader"]).update(load=load, add_packages=add_packages, real_import=_import)
real_import = _import
