"""A row function as it stands at one call, and the copy of it that Numba compiles.

Numba freezes the globals and the closure that a function reads. So they are part of its identity.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
from collections.abc import Callable, Hashable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.registry import cpu_target

from . import generators
from .generator_uses import refuse_lazy_uses

# The name of a global in each copy, which says whether its lists lie in scratch memory.
OWN_LISTS = "__colxchg_own_lists__"
# The name of another, which says whether its result has integers, and so must be exact.
EXACT = "__colxchg_exact__"
# The name of a third, which holds its code if it is the row function of a GPU's counting pass.
COUNTED = "__colxchg_counted__"

_LIBRARIES = "builtins", "math", "cmath", "operator", "numpy", "numba"
_COLLECTIONS = list, set, frozenset
_SCALARS = int, float, complex, str, bytes, np.generic
_CODE_HOLDERS = ModuleType, FunctionType


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return tuple(dict.fromkeys(code.co_names + sum(inner, ())))


@functools.lru_cache(maxsize=1024)
def _is_of_library(name: str | None) -> bool:
    return (name or "").partition(".")[0] in _LIBRARIES


def _in_cell(cell: CellType) -> Any:
    return None if cell == CellType() else cell.cell_contents


def _snapshot(value: Any, names: tuple[str, ...], seen: tuple[Any, ...]) -> Hashable:
    """`names` are those that the function which reads the value may use as its attributes."""
    if isinstance(value, _CODE_HOLDERS):
        return value if value in seen else _code_snapshot(value, names, (*seen, value))
    if isinstance(value, _SCALARS):
        return id(type(value)), repr(value)
    if isinstance(value, (tuple, *_COLLECTIONS)):
        return type(value), *(_snapshot(each, names, seen) for each in value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    hashing: object = type(value).__hash__
    return value if hashing is object.__hash__ or callable(value) else id(value)


def _code_snapshot(
    value: ModuleType | FunctionType, names: tuple[str, ...], seen: tuple[Any, ...]
) -> Hashable:
    if _is_of_library(value.__name__ if isinstance(value, ModuleType) else value.__module__):
        return value
    own: Hashable = value
    if isinstance(value, FunctionType):
        scope, names = value.__globals__, _names_in(value.__code__)
        held = [*map(_in_cell, value.__closure__ or ()), *(value.__defaults__ or ())]
        own = value.__code__, *[_snapshot(each, names, seen) for each in held]
    else:
        scope = vars(value)
    read = filter(scope.__contains__, names)
    return own, *[(name, _snapshot(scope[name], names, seen)) for name in read]


def _is_unknown_to_numba(function: FunctionType) -> bool:
    cpu_target.target_context.refresh()
    try:
        cpu_target.typing_context.resolve_value_type(function)
    except ValueError:
        return not _is_of_library(function.__module__)
    return False


def listed(items: Any) -> Any:
    return [each for each in items]  # noqa: C416


class Copier:
    """Copies a function, and the plain helpers that it calls, and decorates them for one target."""

    def __init__(self, decorate: Callable[[Any], Any], own_lists: bool, exact: bool) -> None:
        self.decorate, self.own_lists, self.exact = decorate, own_lists, exact
        self.needs_scratch = False
        self.copies: dict[Hashable, Any] = {}

    def code(self, code: CodeType) -> CodeType:
        if any(map(generators.is_generator, code.co_consts)):
            refuse_lazy_uses(code)
            code = generators.with_plain_calls(code)
        code = code.replace(co_consts=tuple(map(self.value, code.co_consts)))
        names = {step.opname for step in dis.get_instructions(code)}
        # Without a `try`, its handlers only restore a comprehension's variables. Under Python 3.12
        # they make Numba lose the keywords of calls.
        if "PUSH_EXC_INFO" not in names:
            code = code.replace(co_exceptiontable=b"")
        self.needs_scratch |= "BUILD_LIST" in names and self.own_lists
        if generators.is_generator(code):
            self.needs_scratch = True
            return generators.as_list(code)
        return code

    def module(self, module: ModuleType, names: tuple[str, ...]) -> ModuleType:
        if (module, names) not in self.copies:
            copy = self.copies[module, names] = ModuleType(module.__name__)
            vars(copy).update(vars(module))
            for name in vars(module).keys() & names:
                setattr(copy, name, self.value(vars(module)[name], names))
        found: ModuleType = self.copies[module, names]
        return found

    def value(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those that may be read from a module."""
        if isinstance(value, np.ndarray):
            # Numba compiles in only the address of a large one.
            return value.copy()
        if isinstance(value, ModuleType) and not _is_of_library(value.__name__):
            return self.module(value, names)
        if isinstance(value, CodeType):
            return self.code(value)
        if isinstance(value, FunctionType) and _is_unknown_to_numba(value):
            return self.function(value)
        if isinstance(value, (tuple, *_COLLECTIONS)):
            return getattr(value, "_make", tuple)(self.value(each, names) for each in value)
        return value

    def function(self, function: FunctionType, is_counted: bool = False) -> Any:
        if function in self.copies:
            return self.copies[function]
        scope = {**function.__globals__, OWN_LISTS: self.own_lists, EXACT: self.exact}
        if self.own_lists:
            scope.setdefault("list", listed)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        code = self.code(function.__code__)
        scope[COUNTED] = code if is_counted else None
        copy = FunctionType(code, scope, None, function.__defaults__, cells)
        self.copies[function] = self.decorate(copy)
        names = _names_in(function.__code__)
        for name in scope.keys() & names:
            scope[name] = self.value(scope[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.value(_in_cell(original), names)
        return self.copies[function]


class RowFunction:
    """Two are equal if they would compile alike."""

    def __init__(self, function: Any) -> None:
        self.given, self.plain = function, getattr(function, "py_func", function)
        if not isinstance(self.plain, FunctionType):
            raise TypeError(f"function is {function!r}; pass a Python function of one row")
        if self.plain.__code__.co_flags & inspect.CO_GENERATOR:
            raise TypeError(f"{self.plain.__name__} yields; return a list or a comprehension")
        if self.plain.__code__.co_kwonlyargcount:
            raise TypeError(
                f"{self.plain.__name__} has keyword-only parameters; args go by position"
            )
        own = None if function is self.plain else function
        self._identity = own, _snapshot(self.plain, (), ())
        self._hash = hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowFunction) and self._identity == other._identity
