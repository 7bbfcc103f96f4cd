"""C++ exceptions: stopping where one is thrown, and remembering that place for when Python gets it."""

import itertools
import re
from collections import deque

import anyio
from attrs import frozen

from dap_proxy.binary.names import demangle_type
from dap_proxy.control.assembler import Call, Slot
from dap_proxy.control.events import Stop
from dap_proxy.control.image import Image
from dap_proxy.control.sites import Claim
from dap_proxy.control.stacks import python_frames
from dap_proxy.errors import UserError
from dap_proxy.mixed.frames import NativeFrame, Note
from dap_proxy.mixed.ledger import Ledger
from dap_proxy.mixed.sources import Location
from dap_proxy.mixed.usercode import Kind
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.libraries import Library

# Recording rests for REST_SECONDS after this many throws within a second.
MOST_THROWS = 50
REST_SECONDS = 5
_DEPTH = 200
_GLUE_TYPE = re.compile(
    r"(pybind11|nanobind|boost::python|swig|Swig)::|(torch::)?python_error$|.*EnvErrorAlreadySet"
)
# These only carry an exception that Python has raised, or steer a binding's own search.
_RELAY_TYPE = re.compile(r".*(error_already_set|python_error|EnvErrorAlreadySet|cast_error|next_overload)$")


@frozen
class Throw:
    type: str
    machine: list[MachineFrame]
    # The Python line that had called into native code.
    caller: Location | None


class Throws:
    def __init__(self, image: Image, ledger: Ledger) -> None:
        self._image = image
        self._ledger = ledger
        self._claims: dict[Library, Claim] = {}
        self._last: dict[int, Throw] = {}
        self._times: deque[float] = deque(maxlen=MOST_THROWS)
        self._has_rested = False
        self.rests_until: float | None = None
        image.watchers.append(self._libraries_changed)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        await self.update()

    async def update(self) -> None:
        image, filters = self._image, self._ledger.filters
        if self.rests_until and anyio.current_time() >= self.rests_until:
            self.rests_until = None
        is_on = "cpp_throw" in filters or (filters and not self.rests_until)
        wanted = {library: self._thrower(library) for library in image.libraries} if is_on else {}
        for library in self._claims.keys() - wanted.keys():
            await image.sites.remove(self._claims.pop(library))
        for library, address in wanted.items():
            if address and library not in self._claims:
                self._claims[library] = Claim(address, self._on_throw)
                await image.sites.add(self._claims[library])

    def _thrower(self, library: Library) -> int | None:
        # A library that has the C++ runtime linked in may keep it to itself.
        return (library.defined if self._image.code.has_user_code(library) else library.exported)(
            "__cxa_throw"
        )

    async def _on_throw(self, tid: int) -> Stop | None:
        image, registers = self._image, await self._image.native.registers(tid)
        python = python_frames(image, tid)
        machine = backtrace(image.process, image.libraries, registers)
        anchor = python[0].raw.anchor if python and python[0].raw else 0
        above_python = itertools.takewhile(lambda frame: not frame.sp <= anchor < (frame.end or 0), machine)
        throw = Throw(
            self._type_name(registers["rsi"]),
            list(itertools.islice(above_python, _DEPTH)),
            python[0].location if python else None,
        )
        if not _RELAY_TYPE.match(throw.type):
            self._last[tid] = throw
        if "cpp_throw" in self._ledger.filters:
            return await self._stop(tid, throw, registers["rdi"], registers["rsi"])
        self._times.append(anyio.current_time())
        if len(self._times) == MOST_THROWS and self._times[-1] - self._times[0] < 1:
            await self._rest()
        return None

    async def _rest(self) -> None:
        self.rests_until = anyio.current_time() + REST_SECONDS
        self._last.clear()
        self._times.clear()
        await self.update()
        if not self._has_rested:
            self._has_rested = True
            self._image.observer.say(
                f"The program throws more than {MOST_THROWS} C++ exceptions a second. At that rate, recording "
                f"where they are thrown rests for {REST_SECONDS} seconds at a time.\n"
            )

    async def _frames(self, throw: Throw) -> list[NativeFrame]:
        frames = [frame for machine in throw.machine for frame in await self._image.code.frames(machine)]
        return [frame for frame in frames if frame.kind not in (Kind.SYSTEM, Kind.INTERPRETER)]

    async def _stop(self, tid: int, throw: Throw, exception: int, type_info: int) -> Stop | None:
        bases = self._bases(type_info)
        wanted = [name.strip() for name in self._ledger.filters["cpp_throw"].split(",") if name.strip()]
        if wanted and not any(
            f"::{base}".endswith(f"::{name.removeprefix('::')}") for base in bases for name in wanted
        ):
            return None
        frames = await self._frames(throw)
        is_glues_own = _GLUE_TYPE.match(throw.type) and not (frames and frames[0].kind is Kind.USER)
        if is_glues_own or all(frame.kind is Kind.GLUE for frame in frames):
            return None
        message = (
            await self._what(tid, exception + bases["std::exception"]) if "std::exception" in bases else ""
        )
        details = {"typeName": throw.type, "message": message}
        info = {"exceptionId": throw.type, "description": message, "breakMode": "always", "details": details}
        return Stop("exception", tid, exception=info)

    def _type_name(self, type_info: int) -> str:
        process = self._image.process
        return demangle_type(process.c_string(process.integer(type_info + 8)))

    def _bases(self, type_info: int, offset: int = 0) -> dict[str, int]:
        """A type and its non-virtual bases, each with its offset, from the Itanium ABI's type information."""
        process = self._image.process
        found = {self._type_name(type_info): offset}
        shape = self._type_name(process.integer(process.integer(type_info) - 8))
        if shape.endswith("__si_class_type_info"):
            found |= self._bases(process.integer(type_info + 16), offset)
        elif shape.endswith("__vmi_class_type_info"):
            for entry in range(type_info + 24, type_info + 24 + 16 * process.integer(type_info + 20, 4), 16):
                flags = process.integer(entry + 8, signed=True)
                if not flags & 1:
                    found |= self._bases(process.integer(entry), offset + (flags >> 8))
        return found

    async def _what(self, tid: int, exception: int) -> str:
        process = self._image.process
        try:
            what = process.integer(process.integer(exception) + 16)
            text = (await self._image.call(tid, [Call(what, [exception], into=Slot(0))]))[0]
            return process.c_string(text).decode(errors="replace")
        except UserError:
            return ""

    async def origin(self, tid: int, raised_at: Location) -> tuple[str, list[Note]] | None:
        """The C++ exception that the native call on this Python line last threw, with its frames."""
        throw = self._last.get(tid)
        if throw is None or throw.caller != raised_at:
            return None
        frames = await self._frames(throw)
        if all(frame.kind is Kind.GLUE for frame in frames):
            return None
        return throw.type, [Note(frame.name, frame.location, frame.kind) for frame in frames]
