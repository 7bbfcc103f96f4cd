"""Expressions in a .pyx frame, with the meaning that they have in Cython.

Cython's expressions are Python's, except that a name, an attribute or a subscript may be C's. Those parts are
read through the debugger, and the rest is evaluated as Python.
"""

import ast
import builtins
import contextlib
import functools
from typing import Any

import attrs

from dap_proxy.errors import UserError
from dap_proxy.inspection.expressions import truth
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import Value
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.cython import VARIABLE
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.values import bridge, cython_rules, native, python
from dap_proxy.values.statistics import Budget
from dap_proxy.values.tree import MOST_CHILDREN, Context, Variable
from dap_proxy.values.view import Subject
from dap_proxy.values.views import registry

# The module's dictionary, from Cython 3.1 back to 0.29.
_GLOBALS = ("__pyx_mstate_global_static.__pyx_d", "__pyx_d")
_BASE, _ENUMERATOR = "__pyx_base", "__pyx_e_"
# An expression of these and of numbers needs no Python in the program, so it also works without the GIL.
_ARITHMETIC = (
    ast.Expression,
    ast.Name,
    ast.Load,
    ast.Constant,
    ast.IfExp,
    ast.Compare,
    ast.cmpop,
    ast.BoolOp,
)
_OPERATORS = (ast.boolop, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.operator)
_UNBOUNDED = (ast.Pow, ast.LShift)


def _is_object(value: Value) -> bool:
    return value.pointer is not None and "_object" in value.layout


class _Translation:
    def __init__(self, context: Context, frame: NativeFrame, text: str) -> None:
        self._context = context
        self._frame = frame
        self._free = bridge.free_names(text)
        self._variables: dict[str, Value] = {}
        self._globals: dict[str, int] | None = None
        # What each name in the translated expression stands for, as `agent.foreign.fetch` takes it.
        self.names: dict[str, Json] = {"NULL": {"value": 0}}

    async def start(self) -> None:
        found = await self._context.inspector.variables(self._frame, only=list(self._free))
        self._variables = {each.name: each for each in found}

    def _subject(self, value: Value) -> Subject:
        quiet = attrs.evolve(self._context, budget=Budget(0))
        return Subject(quiet, value, self._frame.machine.library, self._frame)

    async def _in_c(self, text: str) -> Value | None:
        try:
            return await self._context.inspector.evaluate(self._frame, text, False)
        except Ended:
            raise
        except UserError:
            return None

    async def _module(self) -> dict[str, int]:
        if self._globals is None:
            self._globals = {}
            for text in _GLOBALS:
                if (table := await self._in_c(text)) and table.pointer:
                    pairs = self._context.objects.children(table.pointer, 0, MOST_CHILDREN)
                    self._globals = {key.strip("'"): address for key, address in pairs}
                    break
        return self._globals

    async def _c_global(self, name: str) -> Value | None:
        """Its symbol has each part of the module's name, after that part's length."""
        module = await self._module()
        if name in module or "__name__" not in module or name in self.names:
            return None
        parts = self._context.objects.describe(module["__name__"]).text.strip("'").split(".")
        symbol, library = "".join(f"{len(part)}{part}_" for part in parts) + name, self._frame.machine.library
        if library and library.symbols.has_word(VARIABLE + symbol):
            return await self._in_c(VARIABLE + symbol)
        return None if hasattr(builtins, name) else await self._in_c(_ENUMERATOR + symbol)

    async def _member(self, owner: Value, name: str) -> Value | None:
        members = await self._subject(owner).members(count=MOST_CHILDREN)
        return members.get(name) or (await self._member(members[_BASE], name) if _BASE in members else None)

    async def c_value(self, node: ast.AST) -> Value | None:
        """The value of a part that is a C variable, or a C member or element of one."""
        if isinstance(node, ast.Name) and node.id in self._free:
            return self._variables.get(node.id) or await self._c_global(node.id)
        owner = await self.c_value(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else None
        if not owner or owner.layout[:1] in (("_object",), ("__Pyx_memviewslice",)):
            return None
        if isinstance(node, ast.Attribute):
            return await self._member(owner, node.attr) if owner.layout else None
        assert isinstance(node, ast.Subscript)
        index = None if _is_object(owner) else await self._number(node.slice)
        return await self._in_c(f"{owner.expression}[{index}]") if type(index) is int else None

    async def _number(self, node: ast.expr) -> Any:
        with contextlib.suppress(UserError):
            return self.worked_out(await self.translated(ast.parse(ast.unparse(node), mode="eval").body))
        return None

    async def _element(self, node: ast.Subscript) -> Json | None:
        """That of a memoryview, read from memory."""
        owner = await self.c_value(node.value)
        shown = await registry.show(self._subject(owner)) if owner and not _is_object(owner) else None
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        index = [await self._number(part) for part in parts] if shown and shown.array else []
        if not (shown and (array := shown.array)) or [*map(type, index)] != [int] * len(array.shape):
            return None
        if array.obstacle or not all(-size <= at < size for at, size in zip(index, array.shape, strict=True)):
            return None
        window = [range(at % size, at % size + 1) for at, size in zip(index, array.shape, strict=True)]
        (element,) = array.read(self._context.memory, window)
        return None if isinstance(element, complex) else {"value": element}

    async def _source(self, node: ast.AST) -> Json | None:
        if value := await self.c_value(node):
            if value.pointer is not None and value.plain is None and not _is_object(value):
                return {"value": value.pointer}
            if isinstance(value.plain, str):
                return {"bytes": value.plain}
            return await bridge.source(self._subject(value))
        if isinstance(node, ast.Name) and node.id in self._free and node.id in await self._module():
            return {"address": (await self._module())[node.id]}
        if (
            isinstance(node, ast.Attribute)
            and node.attr == "shape"
            and (owner := await self.c_value(node.value))
        ):
            shown = None if _is_object(owner) else await registry.show(self._subject(owner))
            return {"tuple": [{"value": it} for it in shown.array.shape]} if shown and shown.array else None
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
            # Python gets a C++ container as a list or a dict, which has neither of these methods.
            owner = await self.c_value(node.func.value) if node.func.attr in ("size", "empty") else None
            length = (
                len(owner.plain.encode())
                if owner and isinstance(owner.plain, str)
                else owner and owner.length
            )
            if length is not None:
                return {"value": length if node.func.attr == "size" else not length}
        return await self._element(node) if isinstance(node, ast.Subscript) else None

    async def translated(self, node: Any) -> Any:
        """Changes the tree. A part that cannot be read fails only if it is evaluated."""
        try:
            source = await self._source(node)
        except Ended:
            raise
        except UserError as error:
            return ast.parse(f"(_ for _ in ()).throw(ValueError({str(error)!r}))", mode="eval").body
        if source and "bytes" in source:
            return cython_rules.c_string(source["bytes"])
        if source:
            name = node.id if isinstance(node, ast.Name) else f"_c{len(self.names)}"
            self.names[name] = source
            return ast.Name(name, ast.Load())
        for field, part in ast.iter_fields(node):
            if isinstance(part, ast.AST):
                setattr(node, field, await self.translated(part))
            elif isinstance(part, list):
                part[:] = [await self.translated(it) if isinstance(it, ast.AST) else it for it in part]
        if isinstance(node, ast.Compare):
            return cython_rules.compared(node, self._c_number)
        if isinstance(node, ast.BinOp) and self._has_c_division:
            return cython_rules.divided(node, self._c_number)
        return node

    @functools.cached_property
    def _has_c_division(self) -> bool:
        location = self._frame.location
        return cython_rules.has_c_division(
            self._context.inspector.source(self._frame), location.line if location else 0
        )

    def _c_number(self, tree: ast.expr) -> Any:
        with contextlib.suppress(UserError):
            return self.worked_out(tree)
        return None

    def worked_out(self, tree: ast.expr) -> Any:
        """The value, if it is plain arithmetic on C numbers. Otherwise None."""
        numbers = {
            name: it["value"] for name, it in self.names.items() if isinstance(it.get("value"), int | float)
        }
        for node in ast.walk(tree):
            is_known = not isinstance(node, ast.Name) or node.id in numbers
            is_number = not isinstance(node, ast.Constant) or isinstance(node.value, int | float)
            if not (isinstance(node, _ARITHMETIC + _OPERATORS) and is_known and is_number):
                return None
            if isinstance(node, _UNBOUNDED):
                return None
        try:
            return eval(ast.unparse(tree), {"__builtins__": {}, **numbers})
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UserError(f"{type(error).__name__}: {error}") from None


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    """What is not Python's syntax, such as an assignment or `&x`, goes to the debugger as C."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return await native.evaluate(context, frame, text, purpose)
    if isinstance(tree, ast.Tuple) and len(tree.elts) == 2 and not text.strip().startswith("("):
        # A pointer with a count.
        with contextlib.suppress(UserError):
            return await native.evaluate(context, frame, text, purpose)
    translation = _Translation(context, frame, text)
    await translation.start()
    if (value := await translation.c_value(tree)) and value.expression:
        found = await native.evaluate(context, frame, value.expression, "hover")
        return attrs.evolve(found, expression=found.expression and f"({text})")
    tree = await translation.translated(tree)
    if (number := translation.worked_out(tree)) is not None:
        is_hexadecimal = context.hexadecimal and type(number) is int
        return Variable(text, hex(number) if is_hexadecimal else repr(number), type(number).__name__)
    try:
        return await python.evaluate(
            context, None, ast.unparse(tree), purpose, translation.names, is_closed=True
        )
    except UserError as error:
        # It may be the name of a C function, which takes no Python object.
        if not str(error).startswith("NameError") or any(
            "value" not in it for it in translation.names.values()
        ):
            raise
    return await native.evaluate(context, frame, text, purpose)


async def holds(context: Context, frame: NativeFrame, condition: str) -> bool:
    try:
        ast.parse(condition, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return truth(await context.inspector.evaluate(frame, condition, True))
    # The debugger answers for a C function, in the words of C or of C++.
    return (await evaluate(context, frame, f"not ({condition})", "watch")).text in ("False", "false", "0")
