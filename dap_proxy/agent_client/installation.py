"""Puts the agent into a running interpreter, or finds the one that an earlier session has left there."""

import functools
import mmap
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from dap_proxy.agent import words
from dap_proxy.agent.environment import FOLDER
from dap_proxy.agent_client import bundles, natives
from dap_proxy.agent_client.natives import Natives
from dap_proxy.arch.assembler import Expression, Local, jump_to, value, when
from dap_proxy.binary.relocations import import_slots
from dap_proxy.cpython import calling
from dap_proxy.target.target import Target

# What `agent.native.Native` may name.
_SYMBOLS = (
    *("Py_DecRef", "Py_NewRef", "PyByteArray_AsString", "PyBytes_AsString", "PyBytes_FromString"),
    *("PyCFunction_NewEx", "PyMemoryView_FromMemory", "PyThreadState_SetAsyncExc"),
    *("Py_AddPendingCall", "PyObject_IsTrue"),
    *("environ", "fcntl", "getrlimit", "malloc", "realpath", "setrlimit"),
)
_OFFSETS = ("frame_object_data", "frame_variables", "frame_locals", "shift")
_SOURCE = """
try:
    import _frozen_importlib_external as importing, marshal
    path, source, stamp, cached = bundle["_dap_proxy_agent.loader"]
    is_fresh = cached.startswith(importing.MAGIC_NUMBER + stamp)
    namespace = {{"__name__": "loader", "__file__": path}}
    exec(marshal.loads(cached[16:]) if is_fresh else compile(source, path, "exec"), namespace)
    namespace["add_packages"](bundle, {{}})
    load = namespace["load"]
    load(".agent").Agent(load(".native").Native(call, call_for_object, {facts!a}))
except BaseException as error:
    failure = repr(error).encode(errors="replace")
"""


@functools.cache
def _mark() -> bytes:
    """Another installation of dap-proxy may lay its natives out differently."""
    stamp = zlib.crc32(FOLDER.encode(errors="replace") + Path(natives.__file__).read_bytes())
    return b"dap-proxy natives %08x" % stamp


class Installation:
    def __init__(self, target: Target, natives: Natives) -> None:
        self._target = target
        self.natives = natives

    @classmethod
    async def find_or_make(cls, target: Target, tid: int) -> "Installation":
        """Borrows the halted thread for a system call at most."""
        process, interpreter, mark = target.live, target.interpreter, _mark()
        assert interpreter
        found = (at for at in process.anonymous_code() if process.read_some(at, len(mark)) == mark)
        for header in found:
            existing = Natives(header - natives.SHARED_BYTES, interpreter.layout, target.calls.address)
            # The host may have loaded its interpreter anew, elsewhere.
            if process.read_some(header, len(code := existing.code(mark))) == code:
                return cls(target, existing)
        start = await target.calls.reserve(tid, words.BUNDLE_BYTES + natives.SIZE) + words.BUNDLE_BYTES
        made = Natives(start, interpreter.layout, target.calls.address)
        process.write(made.address("header"), made.code(mark))
        return cls(target, made)

    def read(self, index: int) -> int:
        return self._target.process.integer(self.natives.word_address(index))

    def write(self, index: int, word: int) -> None:
        self._target.live.write(self.natives.word_address(index), word.to_bytes(8, "little"))

    @property
    def _bundle(self) -> int:
        return self.natives.start - words.BUNDLE_BYTES

    def hand_over(self, pack: Callable[[int], bytes]) -> None:
        """Puts one of the `bundles` where the agent will look for it."""
        assert self._target.interpreter
        bundle = pack(self._target.interpreter.layout.minor)
        assert len(bundle) <= words.BUNDLE_BYTES
        self._target.live.write(self._bundle, bundle)

    @property
    def has_agent(self) -> bool:
        return bool(self.read(words.ENTRY))

    def loading(self, failure: Local, scratch: Local) -> list[Expression]:
        """Code that loads the agent, with the GIL. It leaves a bytes object in `failure` if that fails."""
        target, made, function = self._target, self.natives, self._target.calls.function
        assert target.interpreter
        facts = {
            **{name: target.calls.address(name) for name in _SYMBOLS},
            **{name: getattr(target.interpreter.layout, name) for name in _OFFSETS},
            **{name: made.address(name) for name in ("redirect", "retrace", "running_code", "unreachable")},
            "guard_definition": made.address("header") + natives.GUARD_DEFINITION,
            "shared": made.start,
            "bundle": self._bundle,
            "main_ident": target.interpreter.main_ident(),
            "since": time.time(),
        }
        source = _SOURCE.format(facts=facts).encode()
        self.hand_over(bundles.agent)
        definition = made.address("header") + natives.CALL_DEFINITION
        owners = {b"call": 0, b"call_for_object": target.calls.address("_Py_NoneStruct")}
        return [
            function("mprotect")(made.start, natives.SHARED_BYTES, mmap.PROT_READ | mmap.PROT_WRITE),
            function("Py_AtExit")(made.address("finalized")),
            scratch.set(function("PyDict_New")()),
            *(
                function("PyDict_SetItemString")(
                    scratch, name, function("PyCFunction_NewEx")(definition, it, 0)
                )
                for name, it in owners.items()
            ),
            failure.set(function("PyMarshal_ReadObjectFromString")(self._bundle, words.BUNDLE_BYTES)),
            when(failure, function("PyDict_SetItemString")(scratch, b"bundle", failure)),
            function("Py_DecRef")(failure),
            failure.set(0),
            function("Py_DecRef")(
                function("PyRun_StringFlags")(source, calling.FILE_INPUT, scratch, scratch, 0)
            ),
            when(
                value(made.word_address(words.ENTRY)).at().equals(0),
                failure.set(function("PyDict_GetItemString")(scratch, b"failure")),
            ),
        ]

    def divert_tracing(self) -> None:
        """Before 3.12 nothing else tells of a new thread, or of a tool that sets its own trace function.

        Every thread is halted, and none was inside PyEval_SetTrace while the agent had the GIL.
        """
        target, made, library = self._target, self.natives, self._target.interpreter_library
        if made.traces and library:
            target.live.write(target.calls.address("PyEval_SetTrace"), jump_to(made.address("set_trace")))
            for slot in import_slots(library.elf, "pthread_setspecific"):
                target.live.write(library.bias + slot, made.address("set_specific").to_bytes(8, "little"))
