"""The test suites that are compared, and how each is installed and run."""

from pathlib import Path

import attrs

from tests.harness import toolchain

REPORT = "report.xml"


@attrs.frozen
class Suite:
    versions: tuple[str, ...]
    # What comes before a module's name to make it importable.
    prefix: str
    modules: tuple[str, ...] = attrs.field(converter=lambda text: tuple(text.split()))
    # What pip installs. The interpreter's own suite needs nothing.
    requirements: tuple[str, ...] = ()
    variables: dict[str, str] = attrs.field(factory=dict)

    def interpreter(self, version: str) -> Path:
        """For a package, that of a venv of its own, which is made on first use."""
        python = toolchain.interpreter(version)
        if not self.requirements:
            return python

        def install(folder: Path) -> None:
            print(f"Installing {' '.join(self.requirements)} for Python {version}", flush=True)
            toolchain.run(python, "-m", "venv", "--without-pip", folder)
            pip = [toolchain.PYTHON, "-m", "pip", "--python", folder / "bin/python"]
            toolchain.run(*pip, "install", "--no-compile", "pytest", *self.requirements)

        name = f"compare-{self.requirements[0]}-{version}"
        return toolchain.cached(name, [], [python.resolve(), self.requirements], install) / "bin/python"

    def has(self, module: str, version: str) -> bool:
        """The interpreter's own modules come and go with its versions."""
        if self.requirements:
            return True
        path = toolchain.interpreter(version).parents[1] / f"lib/python{version}/test"
        assert (path / "test_gc.py").exists(), f"{path} is missing: use a Python that pyenv has built"
        path = path.joinpath(*module.split("."))
        return path.is_dir() or path.with_suffix(".py").exists()

    def command(self, module: str, version: str) -> list[str]:
        """A test runner's module and its arguments. It writes JUnit XML to `REPORT`."""
        if self.requirements:
            options = ["-v", "-p", "no:cacheprovider", "--basetemp=pytest", f"--junit-xml={REPORT}"]
            return ["pytest", *options, "--pyargs", self.prefix + module]
        # These hang on 3.11.7 without any debugger.
        ignored = ["--ignore=*thread*"] if version == "3.11" and module.endswith("interpreters") else []
        # Without --use, regrtest skips every test that needs the network.
        return ["test", "-v", "--randseed=1", f"--junit-xml={REPORT}", *ignored, module]


_FRAMES_AND_TRACING = """
test_frame test_code test_code_module test_generators test_coroutines test_asyncgen test_yield_from
test_scope test_call test_exceptions test_exception_group test_except_star test_raise test_traceback
test_inspect test_dis test_opcache test_dynamic test_builtin test_context test_contextlib test_sys
test_sys_settrace test_sys_setprofile test_monitoring test_trace test_bdb test_pdb test_profile test_cprofile
test_doctest test_audit test_linecache test_perfmaps test_external_inspection"""
_MEMORY = "test_gc test_weakref test_weakset test_finalization test_tracemalloc test_atexit test_mmap"
_THREADS_AND_SIGNALS = """
test_thread test_threading test_threading_local test_threadsignals test_threadedtempfile test_queue
test_concurrent_futures.test_thread_pool test_signal test_faulthandler test_eintr test_file_eintr
test_epoll test_poll test_select"""
_PROCESSES = """
test_fork1 test_wait3 test_wait4 test_os test_posix test_popen test_subprocess test_pty test_resource
test_concurrent_futures.test_process_pool test_multiprocessing_main_handling
test_multiprocessing_fork.test_misc"""
_START_AND_IMPORT = """
test_cmd_line test_cmd_line_script test_repl test_site test_utf8_mode test_c_locale_coercion test_runpy
test_import test_importlib test_imp test_module test_pkg test_pkgutil test_frozen test_zipimport
test_warnings"""
_INTERPRETERS_AND_C_API = """
test_interpreters test__interpreters test__interpchannels test__xxsubinterpreters test__xxinterpchannels
test_embed test_capi test_ctypes test_stable_abi_ctypes test_xxlimited"""

SUITES = {
    "cpython": Suite(
        ("3.11", "3.12", "3.13"),
        "test.",
        _FRAMES_AND_TRACING
        + f" {_MEMORY}"
        + _THREADS_AND_SIGNALS
        + _PROCESSES
        + _START_AND_IMPORT
        + _INTERPRETERS_AND_C_API,
    ),
    "gevent": Suite(
        ("3.11",),
        "gevent.tests.",
        """test__greenlet test__event test__local test__queue test__signal test__os test__subprocess
        test__threading test__threading_2 test__monkey test__hub test__timeout""",
        ("gevent", "psutil", "objgraph"),
    ),
    "scikit-learn": Suite(
        ("3.12",),
        "sklearn.",
        """utils.tests.test_parallel tests.test_config tree.tests.test_export tests.test_isotonic
        ensemble.tests.test_voting""",
        ("scikit-learn",),
    ),
    "greenlet": Suite(
        ("3.13",),
        "greenlet.tests.",
        """test_greenlet test_tracing test_gc test_cpp test_throw test_contextvars test_weakref
        test_extension_interface""",
        ("greenlet", "psutil", "objgraph"),
        # Its search for leaks repeats each test, and takes a minute.
        {"GREENLET_SKIP_LEAKCHECKS": "1"},
    ),
    "joblib": Suite(
        ("3.12",), "joblib.test.", "test_memmapping test_hashing test_module test_config", ("joblib", "numpy")
    ),
    "bitarray": Suite(("3.11",), "bitarray.", "test_bitarray test_util", ("bitarray",)),
}
