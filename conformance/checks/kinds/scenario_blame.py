"""Tells a bug in a scenario's own Python from an exception that came out of torch or the backend.

A traceback alone cannot do that, since torch's C++ functions leave no frame in it.
"""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable

from conformance.checks.kinds.scenario_api import Scenario

_NEVER_FROM_NATIVE_CODE = (NameError, AssertionError, ZeroDivisionError)
# Torch raises these types too, so only the interpreter's own wording sets them apart.
_ALSO_FROM_NATIVE_CODE = (TypeError, ValueError, IndexError)
_INTERPRETER_WORDING = re.compile(
    r"unsupported operand type|bad operand type|can only concatenate|can't multiply sequence"
    r"|'\w+' object is not (callable|iterable|subscriptable)|'.+' not supported between instances"
    r"|object of type '\w+' has no len|cannot unpack|(too many|not enough) values to unpack"
    r"|(list|tuple|string) (index out of range|indices must be)"
)
_WRONG_ARGUMENTS = re.compile(r"(\w+)[\w.<>]*\(\) (missing|takes|got) ")
_PLAIN_VALUES = (Scenario, bool, int, float, str, list, tuple, dict, set)


def is_bug_in_body(error: BaseException, body: Callable[[Scenario], None]) -> bool:
    """Return whether the exception is clearly a mistake in the body, or in a helper beside it."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    own_modules = body.__module__, Scenario.__module__
    if frame.f_globals.get("__name__") not in own_modules:
        return False
    if isinstance(error, AttributeError):  # what a module or a tensor lacks is up to the backend
        return type(error.obj) in _PLAIN_VALUES
    if isinstance(error, TypeError) and (call := _WRONG_ARGUMENTS.match(str(error))):
        # A backend's function with the wrong signature raises in its caller's frame too.
        callee = frame.f_globals.get(call[1])
        return call[1] == Scenario.__name__ or getattr(callee, "__module__", "") in own_modules
    if isinstance(error, _ALSO_FROM_NATIVE_CODE):
        return _INTERPRETER_WORDING.match(str(error)) is not None
    return isinstance(error, _NEVER_FROM_NATIVE_CODE)
