"""pydevd's presentation and evaluation of values. `engine` has made it importable."""

from types import FrameType
from typing import Any

from _pydev_bundle import _pydev_completer
from _pydevd_bundle import pydevd_vars
from _pydevd_bundle.pydevd_suspended_frames import _FrameVariable, _ObjectVariable
from _pydevd_bundle.pydevd_utils import ScopeRequest
from _pydevd_bundle.pydevd_xml import ExceptionOnEvaluate


class Presenter:
    def __init__(self, db: Any) -> None:
        self._db = db

    def variable(self, name: str, value: object, path: str | None, frame: Any) -> Any:
        return _ObjectVariable(self._db, name, value, lambda _: None, evaluate_name=path, frame=frame)

    def scope(self, frame: FrameType, name: str) -> list[Any]:
        variable = _FrameVariable(self._db, frame, lambda _: None)
        return list(variable.get_children_variables(scope=ScopeRequest(0, name)))

    def evaluate(self, frame: Any, text: str, statements: bool) -> object:
        # Unwrapped, since the wrapper starts a thread to warn of slow evaluations.
        result = pydevd_vars.evaluate_expression.__wrapped__(self._db, frame, text, statements)
        if type(result) is ExceptionOnEvaluate:
            raise result.result
        return result

    def complete(self, frame: FrameType, text: str) -> tuple[list[str], str]:
        """The names that may follow, and the part of one that is already typed."""
        owner, typed = _pydev_completer.extract_token_and_qualifier(text, 0, len(text))
        found = _pydev_completer.generate_completions(frame, owner and owner + ".")
        return [name for name, *_ in found if name.lower().startswith(typed.lower())], typed
