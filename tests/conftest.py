"""Options and fixtures for the tests that drive a real server."""

import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.harness.client import Client
from tests.harness.gate import Gate
from tests.harness.markers import Source
from tests.harness.shell import Shell
from tests.harness.story import Debug
from tests.harness.toolchain import IS_ARM, PYTHON, extension, run, tool

# Each session starts a server, which would otherwise compile itself every time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Or a child would get a session that its test does not expect, merely because a busy machine keeps it long.
os.environ["DAP_PROXY_IDLE_SESSIONS"] = "0"
# Servers would inherit these as ignored from nohup or a background job.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)

BACKENDS = ("gdb", "lldb")
_CLIENTS = pytest.StashKey[list[Client]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--backend", choices=BACKENDS, help="test one native debugger only")
    parser.addoption("--debugger-path", help="the miDebuggerPath of every session; needs --backend")
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption("--frameworks", action="store_true", help="run the tests on PyTorch and TVM instead")
    parser.addoption("--editors", action="store_true", help="run the tests in real editors instead")
    parser.addoption("--record", action="store_true", help="with --editors, rewrite protocol-fixtures/")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("debugger_path") and not config.getoption("backend"):
        raise pytest.UsageError("--debugger-path needs --backend")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("backend")
        metafunc.parametrize("backend", only.args if only else BACKENDS)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def wanted(item: pytest.Item) -> bool:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if backend and config.getoption("backend") not in (None, backend):
            return False
        if item.get_closest_marker("x86_64" if IS_ARM else "arm64"):
            return False
        if item.get_closest_marker("full") and not config.getoption("full"):
            return False
        return all(
            bool(item.get_closest_marker(suite)) == config.getoption(suite)
            for suite in ("frameworks", "editors")
        )

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    if report.failed:
        for client in item.stash.get(_CLIENTS, []):
            report.sections += [(title, text) for title, text in client.report().items() if text]
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    """Answers that an earlier state of the code has stored would hide its faults."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def adopt(request: pytest.FixtureRequest) -> Iterator[Callable[[Client], Client]]:
    """Takes a client, reports on it if the test fails, and closes it with all its checks."""
    clients = request.node.stash.setdefault(_CLIENTS, [])
    with contextlib.ExitStack() as stack:

        def keep(client: Client) -> Client:
            clients.append(client)
            stack.callback(client.close)
            return client

        yield keep


@pytest.fixture
def new_client(adopt: Callable[[Client], Client], tmp_path: Path) -> Callable[..., Client]:
    """Starts a server. Takes the `command` and `env` of `Client.spawn`."""
    numbers = itertools.count(1)
    return lambda **options: adopt(Client.spawn(tmp_path / f"server{next(numbers)}", **options))


@pytest.fixture
def launch_defaults(backend: str, request: pytest.FixtureRequest) -> dict[str, object]:
    path = request.config.getoption("debugger_path")
    if backend == "lldb" and request.node.get_closest_marker("beyond_lldb_18"):
        lldb = Path(path or tool("lldb-dap"))
        if "version 18" in run(lldb.with_name(lldb.name.replace("-dap", "")), "--version"):
            pytest.skip("lldb 18 cannot do this")
    return {"python": PYTHON, "MIMode": backend} | ({"miDebuggerPath": path} if path else {})


@pytest.fixture
def new_debug(new_client: Callable[..., Client], launch_defaults: dict[str, object]) -> Callable[..., Debug]:
    """Starts one more session on this test's backend."""
    return lambda **options: Debug(new_client(**options), launch_defaults)


@pytest.fixture
def debug(new_debug: Callable[..., Debug]) -> Debug:
    """A session on each backend in turn. `@pytest.mark.backend("gdb")` keeps a test to one."""
    return new_debug()


@pytest.fixture
def core() -> list[Path]:
    """The `path` of a launch whose program imports tests/programs/core/core.cpp."""
    return [extension("core", Source("core/core.cpp"))]


@pytest.fixture
def new_gate(tmp_path: Path) -> Iterator[Callable[[], Gate]]:
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(Gate(tmp_path / f"gate{next(numbers)}")))


@pytest.fixture
def shell(launch_defaults, core):
    keys = {"python": "--python", "MIMode": "--backend", "miDebuggerPath": "--debugger-path"}
    shell = Shell([f"{keys[key]}={value}" for key, value in launch_defaults.items()], core)
    yield shell
    assert shell.family.end(10) == []
