"""The `nan` filter for PyTorch: a dispatch mode that looks at the result of every operator.

PyTorch keeps its modes by thread. A thread gets this one when it imports torch, starts, or stops in Python.
The main thread also gets it while it runs.
"""

from __future__ import annotations

import sys
from _thread import _count, _local
from _weakref import ref

from . import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from .agent import Agent

# These give memory as they find it.
_UNFILLED = ("empty", "new_empty", "resize", "set_", "_resize", "_foreach_empty")
_NUMBERS = (int, float, complex)
_MOST_NODES = 200_000


class NaN(ArithmeticError):
    """It describes a stop, and is never raised."""


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


def _module_name(modules: list[Any]) -> str:
    """They are innermost first."""
    if not modules:
        return ""
    path = next((name for name, each in modules[-1].named_modules() if each is modules[0]), "")
    kind = type(modules[0]).__name__
    return (
        f" in the module {type(modules[-1]).__name__}.{path} ({kind})" if path else f" in the module {kind}"
    )


class TorchNans:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._is_on = False
        self._torch: Any = None
        self._mode: Any = None
        self._thread = _local()
        self._seen: set[object] = set()
        # By the sequence number of a node of the autograd graph: its module, file and line.
        self._origins: dict[int, str] = {}
        self._names: dict[object, str] = {}

    def switch(self, is_on: bool) -> None:
        if is_on == self._is_on:
            return
        self._is_on = is_on
        if is_on and hasattr(sys.modules.get("torch"), "compile"):
            self._start()
            if frames.caller() is None:
                self._enter_main_thread()
        elif is_on:
            sys.meta_path.insert(0, self)
        elif self in sys.meta_path:
            sys.meta_path.remove(self)
        elif self._mode:
            self._stop()

    def _enter_main_thread(self) -> None:
        """A pending call takes a C function. Asking for an object's truth is one that can run Python."""
        native = self._agent.native
        truth = staticmethod(native.guarded(lambda: bool(self.enter())))  # type: ignore[func-returns-value]
        entry = native.reference(type("Entry", (), {"__bool__": truth})())
        native.call("Py_AddPendingCall", native.facts["PyObject_IsTrue"], entry)
        if _count():
            self._agent.log(
                "The nan filter sees PyTorch in the main thread and in new ones. "
                "Threads that run already follow from their next stop.\n"
            )

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        """Waits for the end of `import torch`."""
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None) if name == "torch" else None
        if spec and spec.loader:
            loader: Any = spec.loader

            def exec_module(module: Any) -> None:
                del loader.exec_module
                loader.exec_module(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._start()

            loader.exec_module = exec_module
        return spec

    # The mode

    def _start(self) -> None:
        torch = self._torch = sys.modules["torch"]
        members = {
            "__torch_dispatch__": lambda _, operator, types, args=(), kwargs=None: self._run(
                operator, args, kwargs or {}
            ),
            "supports_higher_order_operators": True,
            "ignore_compile_internals": staticmethod(self._must_compile),
        }
        self._mode = (
            self._mode or type("FirstNan", (torch.utils._python_dispatch.TorchDispatchMode,), members)()
        )
        if sys.modules["threading"].getprofile() is None:
            sys.modules["threading"].setprofile(self._on_new_thread)
        self.enter()

    def _must_compile(self) -> bool:
        """Under a mode, torch.compile runs a function eagerly. With `fullgraph` that would be an error."""
        name = "fullgraph_count_enabled"
        wrappers = (it for it in frames.chain(frames.caller()) if it.f_code.co_name == "compile_wrapper")
        return any(self._agent.frames.variables(each, [name]).get(name) for each in wrappers)

    def _stop(self) -> None:
        """Other threads keep the mode, which then only passes their calls on."""
        if sys.modules["threading"].getprofile() == self._on_new_thread:
            sys.modules["threading"].setprofile(None)
        self._seen.clear()
        self._origins.clear()
        if not getattr(self._thread, "is_inside", False):
            self._thread.has_mode = False
            self._restack([])

    def _on_new_thread(self, *_: Any) -> None:
        sys.setprofile(None)
        self.enter()

    def enter(self) -> None:
        """Watches the operators of this thread."""
        if self._is_on and self._mode and not getattr(self._thread, "has_mode", False):
            self._thread.has_mode = True
            self._restack([self._mode])

    def _restack(self, bottom: list[Any]) -> None:
        """The program's own modes stay on top, where it expects to find them."""
        native = self._torch._C
        count = sum(
            not hasattr(native._get_dispatch_stack_at(at), "_mode_key")
            for at in range(native._len_torch_dispatch_stack())
        )
        others = [native._pop_torch_dispatch_stack(None) for _ in range(count)]
        for mode in bottom + [each for each in reversed(others) if each is not self._mode]:
            native._push_on_torch_dispatch_stack(mode)

    # Operators

    def _has_nan(self, value: Any) -> bool | None:
        """None for a tensor whose elements cannot be looked at."""
        torch = self._torch
        if not isinstance(value, torch.Tensor):
            return isinstance(value, float | complex) and value != value
        if not (value.is_floating_point() or value.is_complex()):
            return False
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided
        if (
            not is_plain
            or value.is_meta
            or value.is_nested
            or (value.is_cuda and torch.cuda.is_current_stream_capturing())
        ):
            return None
        try:
            # A tensor that stands for zeros has no memory, nor has one whose storage was released.
            with torch._C._DisableTorchDispatch():
                return bool(value.data_ptr() and value.detach().isnan().any())
        except RuntimeError:
            return None

    def _are_clean(self, inputs: list[Any]) -> bool:
        return all(self._has_nan(each) is False for each in inputs)

    def _as_accepted(self, schema: Any, args: Any) -> Any:
        """A mode is given the bare number for a tensor that wraps one. torch.jit.trace makes those."""
        torch = self._torch
        if torch._C._should_allow_numbers_as_tensors(schema.name.partition("::")[2]):
            return args
        return [
            torch.tensor(it, dtype=type(it), device="cpu")
            if isinstance(it, _NUMBERS) and str(declared.type) == "Tensor"
            else it
            for it, declared in zip(args, schema.arguments, strict=False)
        ]

    def _run(self, operator: Any, args: Any, kwargs: Any) -> Any:
        schema: Any = getattr(operator, "_schema", None)
        if schema and any(isinstance(each, _NUMBERS) for each in args[:2]):
            args = self._as_accepted(schema, args)
        is_exempt = not schema or operator.is_view or operator.__name__.startswith(_UNFILLED)
        if not self._is_on or is_exempt or self._agent.is_busy():
            return operator(*args, **kwargs)
        node = self._torch._C._current_autograd_node()
        if node is None and self._torch.is_grad_enabled():
            self._note_origin()
        inputs = [*_leaves([args, [value for name, value in kwargs.items() if name != "out"]])]
        self._thread.is_inside = True
        try:
            was_clean = schema.is_mutable and self._are_clean(inputs)
            result = operator(*args, **kwargs)
            # In the forward pass, further results are often work space that is only partly filled.
            made = (
                args[:1]
                if result is None
                else result[:1]
                if isinstance(result, tuple) and not node
                else result
            )
            if any(map(self._has_nan, _leaves(made))) and (
                was_clean if schema.is_mutable else self._are_clean(inputs)
            ):
                self._report(operator, node, [] if schema.is_mutable else inputs)
            return result
        finally:
            self._thread.is_inside = False

    def _place(self) -> tuple[FrameType | None, list[Any]]:
        """The user's newest frame, and the modules that are being called, innermost first."""
        chain = list(frames.chain(frames.caller()))
        calls = (each for each in chain if each.f_code.co_name == "_call_impl")
        owners = (self._agent.frames.variables(each, ["self"]).get("self") for each in calls)
        modules = [each for each in owners if isinstance(each, self._torch.nn.Module)]
        return next(filter(self._agent.is_users, chain), chain[0] if chain else None), modules

    def _note_origin(self) -> None:
        """Autograd has made the operator's node just before."""
        number = self._torch.autograd._get_sequence_nr() - 1
        if number not in self._origins:
            if len(self._origins) >= _MOST_NODES:
                self._origins = dict(list(self._origins.items())[_MOST_NODES // 2 :])
                self._names.clear()
            frame, modules = self._place()
            where = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
            key = tuple(map(ref, modules[:1] + modules[-1:]))
            if key not in self._names:
                self._names[key] = _module_name(modules)
            self._origins[number] = self._names[key] + (where and f", whose forward call is at {where}")

    def _describe(self, value: Any) -> str:
        if not isinstance(value, self._torch.Tensor):
            return repr(value)
        text = f"{str(value.dtype).removeprefix('torch.')} {tuple(value.shape)}"
        if value.data_ptr() and value.numel() and not value.is_complex() and not value.is_quantized:
            value = value.detach().float() if value.element_size() == 1 else value.detach()
            text += f" min={value.min().item():.6g} max={value.max().item():.6g}"
        return text

    def _report(self, operator: Any, node: Any, inputs: list[Any]) -> None:
        frame, modules = self._place()
        context = _module_name(modules)
        if node:
            context = f" in the backward pass of {node.name()}{self._origins.get(node._sequence_nr(), '')}"
        place = str(operator), context, frame and (frame.f_code.co_filename, frame.f_lineno)
        if place not in self._seen:
            self._seen.add(place)
            message = f"{operator} has made a NaN{context}. Its inputs had none."
            with self._torch._C._DisableTorchDispatch():
                message += "".join(f"\n  {self._describe(each)}" for each in inputs[:8])
            self._agent.stop(frame, {"reason": "exception", "mode": "always"}, NaN(message))
