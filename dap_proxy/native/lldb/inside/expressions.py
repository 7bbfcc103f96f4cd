"""Evaluates expressions and conditions.

lldb's compiler is slow to start and may read the symbols of every library, so plain expressions are worked
out here.
"""

from __future__ import annotations

import contextlib
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import lldb

from dap_proxy.native.inside import standard, structure, syntax, texts
from dap_proxy.native.inside.arithmetic import FORMATS, Number, calculate, fitted
from dap_proxy.native.inside.datum import Datum, Form, Shape
from dap_proxy.native.inside.syntax import TooHard, Tree

from . import hazards, layouts, values
from .arithmetic import BASIC, data, promoted
from .frames import Failure, newest, register
from .shapes import number, referent, shape, underlying

_MOST_NAMESAKES = 100


def _valid(value: lldb.SBValue) -> lldb.SBValue:
    if not value.IsValid():
        raise TooHard
    # A reference to a class that is only declared has no referent in lldb.
    return found if (found := referent(value)).IsValid() else value


def _unwrapped(datum: Datum | None) -> lldb.SBValue:
    if not isinstance(datum, values.Value):
        raise TooHard
    return _valid(datum.value)


def _is_optional(datum: Datum) -> bool:
    return standard.family(datum.tag) == "optional"


def _held(optional: Datum) -> Datum | None:
    if not (held := standard.contents(optional)):
        raise TooHard
    return next((item for _, item in held.items(0)), None)


def _content(optional: Datum) -> lldb.SBValue:
    if (held := _held(optional)) is None:
        raise Failure("The optional is empty.")
    return _unwrapped(held)


def _is_meant(name: str, qualified: str, function: str) -> bool:
    """Whether a name stands for a qualified one inside a function, without any `using`."""
    qualified, function = (it.replace("(anonymous namespace)::", "") for it in (qualified, function))
    scope = ("::" + qualified.removeprefix("::")).removesuffix("::" + name)
    return not scope or bool(re.search(rf"(^|[ *&]){re.escape(scope[2:])}::", function.partition("(")[0]))


def _is_base(member: str, kind: lldb.SBType) -> bool:
    """Whether a static member is one of this class or of its bases."""
    bases = (
        kind.GetDirectBaseClassAtIndex(at).GetType() for at in range(kind.GetNumberOfDirectBaseClasses())
    )
    return member.rpartition("::")[0] == kind.GetName() or any(_is_base(member, each) for each in bases)


def _in_scope(place: lldb.SBAddress, name: str) -> tuple[str, str]:
    """The name, and the function that it is looked up from."""
    return name.removeprefix("::"), "" if name.startswith("::") else place.GetFunction().GetName() or ""


def global_variables(target: lldb.SBTarget, place: lldb.SBAddress, name: str) -> list[lldb.SBValue]:
    """Those of the library at the place that the name may mean there."""
    name, function = _in_scope(place, name)
    candidates = place.GetModule().FindGlobalVariables(target, name, _MOST_NAMESAKES)
    return [each for each in candidates if _is_meant(name, each.GetName(), function)]


def global_name(target: lldb.SBTarget, place: lldb.SBAddress, name: str) -> Any:
    """A variable of the library at the place, or else an enumerator of its compilation unit."""
    found, (name, function) = global_variables(target, place, name), _in_scope(place, name)
    if len(found) == 1:
        return found[0]
    last = name.rpartition("::")[2]
    kinds = [] if found else place.GetCompileUnit().GetTypes(lldb.eTypeClassEnumeration)
    values = {
        member.GetValueAsSigned()
        for kind in kinds
        for member in kind.GetEnumMembers()
        if member.GetName() == last
        for scope in (
            kind.GetName(),
            *[kind.GetName().rpartition("::")[0]] * (not kind.IsScopedEnumerationType()),
        )
        if _is_meant(name, f"{scope}::{last}", function)
    }
    return Number(values.pop(), "long") if len(values) == 1 else None


class _Walk:
    """Works out a tree in frames that are inlined into each other. An operand is an SBValue or a Number."""

    def __init__(self, target: lldb.SBTarget, frames: Sequence[lldb.SBFrame], known: dict[str, Any]) -> None:
        self._target = target
        self._frames = frames
        self._globals = known

    def operand(self, tree: Tree) -> Any:
        return getattr(self, "_" + tree[0])(*tree[1:])

    def truth(self, tree: Tree) -> bool:
        return bool(promoted(self.operand(tree)).value)

    def value(self, tree: Tree) -> lldb.SBValue:
        found = self.operand(tree)
        if not isinstance(found, Number):
            return found
        return self._made(
            struct.pack(FORMATS[found.kind], found.value), self._target.GetBasicType(BASIC[found.kind])
        )

    def _made(self, content: bytes, kind: lldb.SBType) -> lldb.SBValue:
        return self._target.CreateValueFromData("value", data(content), kind)

    def _number(self, value: Any, kind: str) -> Number:
        return fitted(value, kind)

    def _register(self, name: str) -> lldb.SBValue:
        return _valid(register(self._frames[0], name))

    def _name(self, name: str) -> Any:
        if name in values.aliases:
            return values.aliases[name]
        for frame in self._frames:
            found = frame.FindVariable(name, lldb.eNoDynamicValues)
            for owner in ("this", "__closure"):
                # gcc names a lambda's captures with a prefix.
                for member in (name, "__" + name) if not found.IsValid() else ():
                    if not found.IsValid():
                        found = frame.FindVariable(owner, lldb.eNoDynamicValues).GetChildMemberWithName(
                            member
                        )
            if found.IsValid():
                return _valid(found)
        if name not in self._globals:
            self._globals[name] = global_name(self._target, self._frames[0].GetPCAddress(), name)
        found = self._globals[name]
        # A thread-local variable cannot be read without its frame.
        if found is None or (isinstance(found, lldb.SBValue) and found.GetError().Fail()):
            raise TooHard
        return found

    def _object(self, tree: Tree) -> lldb.SBValue:
        found = self.operand(tree)
        if isinstance(found, Number):
            raise TooHard
        return found

    def _member(self, owner: Tree, name: str) -> lldb.SBValue:
        value = self._object(owner)
        if layouts.is_lost(value.GetType()):
            raise Failure(f"{name} cannot be read: {layouts.COMPLAINT}.")
        found = value.GetNonSyntheticValue().GetChildMemberWithName(name)
        if not found.IsValid():
            found = value.GetDynamicValue(lldb.eDynamicDontRunTarget).GetChildMemberWithName(name)
        return _valid(found)

    def _method(self, owner: Tree, name: str) -> Any:
        datum = values.made(self._object(owner))
        if name in ("value", "has_value"):
            if not _is_optional(datum):
                raise TooHard
            return _content(datum) if name == "value" else fitted(_held(datum) is not None, "bool")
        if name == "get":
            return _unwrapped(standard.held_pointer(datum))
        string, held = texts.extent(datum), standard.form_of(datum.tag) and standard.contents(datum)
        length = string[1] if string else held.length if held else None
        if length is None:
            raise TooHard
        return fitted(not length, "bool") if name == "empty" else Number(length, "unsigned long")

    def _index(self, owner: Tree, subscript: Tree) -> lldb.SBValue:
        value, index = self._object(owner), promoted(self.operand(subscript)).value
        form = shape(value.GetType())
        if not isinstance(index, int):
            raise TooHard
        if form is Shape.POINTER:
            kind = underlying(value.GetType()).GetPointeeType()
            return self._at(int(number(value)) + index * kind.GetByteSize(), kind)
        held = structure.contents(values.made(value))
        if held and held.form is Form.SEQUENCE and 0 <= index < 1 << 32:
            return _unwrapped(next((item for _, item in held.items(index)), None))
        raise TooHard

    def _at(self, address: int, kind: lldb.SBType) -> lldb.SBValue:
        if not kind.GetByteSize():
            raise TooHard
        return self._made(struct.pack("Q", address % 2**64), kind.GetPointerType()).Dereference()

    def _cast(self, name: str, stars: int, inner: Tree) -> Any:
        if name not in (BASIC if stars else FORMATS):
            raise TooHard
        value = promoted(self.operand(inner)).value
        if not math.isfinite(value):
            raise TooHard
        if not stars:
            return fitted(value, name)
        kind = self._target.GetBasicType(BASIC[name])
        for _ in range(stars):
            kind = kind.GetPointerType()
        return self._made(struct.pack("Q", int(value) % 2**64), kind)

    def _unary(self, sign: str, inner: Tree) -> Any:
        if sign == "!":
            return fitted(not self.truth(inner), "bool")
        if sign == "&":
            return _valid(self._object(inner).AddressOf())
        if sign == "*":
            value = self._object(inner)
            if _is_optional(datum := values.made(value)):
                return _content(datum)
            if pointer := standard.held_pointer(values.made(value)):
                value = _unwrapped(pointer)
            if shape(value.GetType()) is not Shape.POINTER:
                raise TooHard
            return _valid(value.Dereference())
        value, kind = promoted(self.operand(inner))
        if kind == "pointer" or (sign == "~" and isinstance(value, float)):
            raise TooHard
        return fitted(-value if sign == "-" else ~value if sign == "~" else value, kind)

    def _binary(self, sign: str, left: Tree, right: Tree) -> Number:
        if sign == "&&":
            return fitted(self.truth(left) and self.truth(right), "bool")
        if sign == "||":
            return fitted(self.truth(left) or self.truth(right), "bool")
        return calculate(sign, promoted(self.operand(left)), promoted(self.operand(right)))


def _complaint(error: lldb.SBError) -> str:
    """The compiler's first error, without its listing."""
    text = error.GetCString() or "The expression has no value."
    if "without a running target" in text or "Can't run the expression locally" in text:
        return "The expression needs a call into the program, which is not made here."
    if "signal SIGSTOP" in text:
        return "The call was interrupted, and has been undone."
    if "look up symbols" in text:
        return "Cannot evaluate function -- may be inlined"
    first = re.search(r"^error: (?:<.*?>:\d+:\d+: )?(.+)", text, re.MULTILINE)
    return first[1] if first else text.strip()


class Evaluator:
    def __init__(
        self, target: lldb.SBTarget, calling: Callable[[int], contextlib.AbstractContextManager[None]]
    ) -> None:
        self._target = target
        self._calling = calling

    def evaluate(self, frame: lldb.SBFrame, text: str, may_call: bool) -> lldb.SBValue:
        if tree := syntax.parse(text):
            with contextlib.suppress(TooHard, OverflowError):
                return _Walk(self._target, [frame], {}).value(tree)
        value = self._compiled(frame, text, may_call)
        symbol = value.GetAddress().GetSymbol().GetName() or ""
        if not may_call and text.isidentifier() and symbol.endswith(f"::{text}"):
            # lldb takes a global of any namespace for a name that it does not find, which a hover must not.
            owner = frame.FindVariable("this").GetType().GetPointeeType()
            if not _is_meant(text, symbol, frame.GetFunctionName() or "") and not _is_base(symbol, owner):
                raise Failure(f"{text} is not declared in this scope. There is {symbol}.")
        return value

    def _compiled(self, frame: lldb.SBFrame, text: str, may_call: bool) -> lldb.SBValue:
        for name in values.aliases.keys() & re.findall(r"\w+", text):
            found = values.aliases[name]
            text = re.sub(
                rf"\b{name}\b", f"(*({underlying(found.GetType()).GetName()}*){found.GetLoadAddress()})", text
            )
        options = lldb.SBExpressionOptions()
        if not hazards.check(frame, text):
            # In this language lldb still takes C++, but does not compile it as a method of the frame's class.
            options.SetLanguage(lldb.eLanguageTypeObjC)
        options.SetAllowJIT(may_call)
        options.SetIgnoreBreakpoints(True)
        options.SetUnwindOnError(True)
        options.SetTryAllThreads(False)
        options.SetStopOthers(True)
        options.SetTrapExceptions(False)
        options.SetTimeoutInMicroSeconds(0)
        options.SetAutoApplyFixIts(False)
        options.SetSuppressPersistentResult(True)
        with self._calling(frame.GetThread().GetThreadID()):
            value = frame.EvaluateExpression(text, options)
        error = value.GetError()
        if error.Fail() and error.GetError() != values.VOID:
            raise Failure(_complaint(error))
        return value

    def condition(self, text: str, address: int) -> Callable[[lldb.SBThread], bool]:
        tree = syntax.parse(text)
        names = list(syntax.names(tree)) if tree else []
        known: dict[str, Any] = {}
        layouts.meet_definitions(self._target, self._target.ResolveLoadAddress(address))
        if names:
            self._check_names(names, self._target.ResolveLoadAddress(address))

        def holds(thread: lldb.SBThread) -> bool:
            frames = newest(thread) if names or not tree else [thread.GetFrameAtIndex(0)]
            try:
                if tree:
                    with contextlib.suppress(TooHard, OverflowError):
                        return _Walk(self._target, frames, known).truth(tree)
                return bool(number(self._compiled(frames[0], f"(bool)({text})", True)))
            except Failure:
                return True

        return holds

    def _check_names(self, names: list[str], place: lldb.SBAddress) -> None:
        visible, block = set(), place.GetBlock()
        while block.IsValid():
            visible |= {each.GetName() for each in block.GetVariables(self._target, True, True, True)}
            block = block.GetParent()
        if "this" in visible or "__closure" in visible:
            return
        for name in names:
            if name in visible or global_name(self._target, place, name) is not None:
                continue
            if (
                not self._target.FindFirstGlobalVariable(name).IsValid()
                and not self._target.FindSymbols(name).GetSize()
            ):
                raise Failure(f'No symbol "{name}" in current context.')
