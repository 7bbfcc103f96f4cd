"""The agent's access to C, through the functions that `agent_client.natives` has generated in the program."""

from __future__ import annotations

import marshal

from . import words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # What to call in the end, with its positional and keyword arguments.
    Plan = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
    Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Plan | None]

_WRITABLE = 0x200
_PATH_MAX = 4096
# In a PyCFunctionObject, and the size of a PyMethodDef with the offset of its flags.
_DEFINITION, _SELF, _MODULE, _VECTORCALL = 16, 24, 32, 48
_DEFINITION_SIZE, _FLAGS = 32, 16
DO_NOTHING: Plan = (type(None), (), {})


class Native:
    def __init__(self, call: Callable[..., int], call_for_object: Callable[..., Any], facts: dict[str, int]):
        """`facts` has the addresses of C functions and data, and the offsets of `cpython.layout`."""
        self._call = call
        self._call_for_object = call_for_object
        self.facts = facts
        self._new_reference = facts["Py_NewRef"]
        self.shared = self._view(facts["shared"], 8 * words.COUNT).cast("Q")
        # The whole address space. It starts at the second word, since a buffer's address cannot be null.
        self._memory = self._view(8, 1 << 62).cast("Q")

    def call(self, function: str, *arguments: int) -> int:
        """With up to three arguments. The GIL stays held."""
        return self._call(self.facts[function], *arguments)

    def call_for_object(self, function: str | int, *arguments: int) -> Any:
        """For a function, by its name or its address, that returns a new reference."""
        return self._call_for_object(
            self.facts[function] if isinstance(function, str) else function, *arguments
        )

    def _view(self, address: int, size: int) -> Any:
        return self.call_for_object("PyMemoryView_FromMemory", address, size, _WRITABLE)

    def bundle(self) -> Any:
        """The modules that the proxy has last written into the program."""
        return marshal.loads(self._view(self.facts["bundle"], words.BUNDLE_BYTES))

    def word(self, address: int) -> int:
        return self._memory[(address >> 3) - 1]  # type: ignore[no-any-return]

    def set_word(self, address: int, value: int) -> None:
        self._memory[(address >> 3) - 1] = value

    def object_at(self, address: int) -> Any:
        return self._call_for_object(self._new_reference, address)

    def reference(self, value: object) -> int:
        """The address of an object, with a reference that now belongs to whoever stores it."""
        return self._call(self._new_reference, id(value))

    def real_path(self, path: bytes) -> bytes | None:
        text, buffer = path + b"\0", bytes(_PATH_MAX)
        addresses = (self.call("PyBytes_AsString", id(each)) for each in (text, buffer))
        return buffer[: buffer.index(0)] if self.call("realpath", *addresses) else None

    def guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A built-in function that runs a Python one apart from the program. See `natives.Natives.guard`."""
        guarded: Callable[..., Any] = self.call_for_object(
            "PyCFunction_NewEx", self.facts["guard_definition"], id(function), 0
        )
        return guarded

    def redirect(self, builtin: object, handler: Handler) -> None:
        """Has a handler see each call of a built-in function while a session is attached.

        The function object stays the same one, with its name, signature and hash. The handler gets the
        original function and the arguments, and may plan another call, which is made after it has returned.
        So no frame of the agent's shows in a traceback.
        """
        start = id(builtin) + self.facts["shift"]
        if type(builtin) is not type(len) or self.word(start + _VECTORCALL) == self.facts["redirect"]:
            return
        definition, owner, module = (self.word(start + at) for at in (_DEFINITION, _SELF, _MODULE))
        if not self.word(definition + _FLAGS) % 2**32:
            # The agent of another version of dap-proxy has been here.
            definition = self.word(definition + _DEFINITION_SIZE + 8)
        original, shared = self.call_for_object("PyCFunction_NewEx", definition, owner, module), self.shared

        def plan(*arguments: Any, **keywords: Any) -> Plan:
            try:
                chosen = handler(original, arguments, keywords) if shared[words.ACTIVE] else None
            except Exception:
                # The arguments are wrong, and the original has its own words for that.
                chosen = None
            return chosen or (original, arguments, keywords)

        # Without flags, the evaluator calls no C function directly. After the copy of the definition come
        # the planner and the true definition.
        copy = self.call("malloc", _DEFINITION_SIZE + 16)
        for at in range(0, _DEFINITION_SIZE, 8):
            self.set_word(copy + at, 0 if at == _FLAGS else self.word(definition + at))
        self.set_word(copy + _DEFINITION_SIZE, self.reference(plan))
        self.set_word(copy + _DEFINITION_SIZE + 8, definition)
        # One write, since another thread may call the function between two.
        fields = self._view(start + _DEFINITION, _VECTORCALL + 8 - _DEFINITION).cast("Q")
        new = memoryview(bytearray(fields)).cast("Q")
        new[0], new[-1] = copy, self.facts["redirect"]
        fields[:] = new
