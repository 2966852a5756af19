"""Refuses the uses of a generator expression in which a list would give another result.

A generator runs once, as it is read. So it sees what changes meanwhile, and a list that it grows.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from numba.core.errors import TypingError
from numba.core.ir import Loc

from .bytecode import Bytecode, Use
from .generators import is_generator

_LOADS, _STORES = ("LOAD_FAST", "LOAD_DEREF"), ("STORE_FAST", "STORE_DEREF")
_LAZY = "enumerate", "zip", "map", "filter", "iter", "reversed"
_HOLDS = "GET_ITER", "BUILD_TUPLE", "BUILD_LIST"
_MAKES = "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"
_KEEPS = "STORE_", "COPY", "JUMP_IF_"
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
# Of lists, sets, dicts and arrays.
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"}
_MUTATORS |= {"add", "discard", "update", "difference_update", "intersection_update"}
_MUTATORS |= {"symmetric_difference_update", "setdefault", "popitem", "fill", "itemset"}
# With the number of operands above the one that is written.
_WRITES = {"STORE_SUBSCR": 1, "DELETE_SUBSCR": 1, "STORE_SLICE": 2}


class _How(enum.Enum):
    ASSIGNED = enum.auto()
    # As by a `+=` that changes a list or an array in place, but may be of numbers.
    AUGMENTED = enum.auto()
    IN_PLACE = enum.auto()


class _Change(NamedTuple):
    at: int
    name: str
    how: _How


def _reached(names: Iterable[str], links: Iterable[tuple[str, str]]) -> set[str]:
    found, pairs = set(names), list(links)
    while more := {second for first, second in pairs if first in found} - found:
        found |= more
    return found


class _Body(Bytecode):
    """What one function does with its variables and its inner functions."""

    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        steps = self.steps
        self.loads = {at: step.value for at, step in enumerate(steps) if step.name in _LOADS}
        # The step that loads each inner code, by the step that calls or stores its function.
        self.inner = {
            self.last_use(at, lambda use: steps[use.at].name in _MAKES).at: at
            for at, step in enumerate(steps)
            if isinstance(step.value, CodeType)
        }
        self.functions = [
            (steps[at].value, steps[made].value)
            for at, made in self.inner.items()
            if steps[at].name in _STORES
        ]
        self.captures = [(name, free) for name, each in self.functions for free in each.co_freevars]

    def is_generator_call(self, at: int) -> bool:
        return at in self.inner and is_generator(self.steps[self.inner[at]].value)

    def is_lazy(self, use: Use) -> bool:
        """Whether a step only wraps what it is given, and reads none of it yet."""
        name = self.steps[use.at].name
        callee = self.callee(use.at) if name in ("CALL", "CALL_KW") else None
        return name in _HOLDS if callee is None else self.steps[callee].value in _LAZY

    def is_part(self, use: Use) -> bool:
        """Whether a step may give an item or a view of the value, as by `[ ]` or `.values()`."""
        step = self.steps[use.at]
        if step.name in _ATTRIBUTES:
            return step.value not in _MUTATORS and step.value != "copy"
        if step.name in ("CALL", "CALL_KW") and (callee := self.callee(use.at)) is not None:
            return self.steps[callee].name in _ATTRIBUTES and self.use(callee) == use
        return (step.value, use.above) == ("[]", 1) or (step.name, use.above) == ("BINARY_SLICE", 2)

    def is_augmented(self, at: int) -> bool:
        return self.steps[at].name == "BINARY_OP" and self.steps[at].value.endswith("=")

    def writes(self, load: int) -> Iterator[_Change]:
        """The step that changes a loaded value, or a part of it, if there is one."""
        steps, name = self.steps, self.loads[load]
        at, above = self.last_use(load, self.is_part)
        if steps[at].name in _ATTRIBUTES and steps[at].value in _MUTATORS:
            call = self.use(at).at
            if steps[call].name.startswith("CALL") and self.callee(call) == at:
                yield _Change(call, name, _How.IN_PLACE)
        elif _WRITES.get(steps[at].name) == above:
            yield _Change(at, name, _How.IN_PLACE)
        elif self.is_augmented(at) and above == 1:
            is_list = steps[at - 1].name in ("BUILD_LIST", "LIST_EXTEND") or at - 1 in self.inner
            yield _Change(at, name, _How.IN_PLACE if is_list else _How.AUGMENTED)

    def changes_by(self, at: int, names: Iterable[str], *codes: CodeType) -> Iterator[_Change]:
        """Of this body's variables, by inner code and by the inner functions that `names` reach."""
        reached = _reached(names, self.captures)
        for code in (*codes, *(code for name, code in self.functions if name in reached)):
            changes = _Body(code).changes()
            yield from (each._replace(at=at) for each in changes if each.name in code.co_freevars)

    def changes(self) -> Iterator[_Change]:
        for at, step in enumerate(self.steps):
            if at in self.inner and step.name not in _STORES:
                code = self.steps[self.inner[at]].value
                yield from self.changes_by(at, code.co_freevars, code)
            if step.name == "STORE_DEREF":
                yield _Change(at, step.value, _How.ASSIGNED)
            elif at in self.loads:
                yield from self.changes_by(self.use(at).at, [step.value])
                yield from self.writes(at)

    def aliases(self, name: str, before: int) -> set[str]:
        """The variables that may hold the same value as this one, by the earlier assignments."""
        uses = [(self.use(at).at, source) for at, source in self.loads.items()]
        values: dict[str, set[object]] = {each: {each} for _, each in uses}
        for at, step in enumerate(self.steps[:before]):
            if step.name in _STORES and not self.is_augmented(at - 1):
                copied = (values[source] for use, source in uses if use == at)
                kept = values.get(step.value, ()) if self.may_skip(at, before) else ()
                values[step.value] = {at}.union(kept, *copied)
        return {name, *(each for each, held in values.items() if held & values.get(name, set()))}

    def is_seen(self, change: _Change, start: int) -> bool:
        """By the generator that the step `start` makes."""
        made = self.inner[start]
        captured = _reached(self.steps[made].value.co_freevars, self.captures)
        if change.how is _How.ASSIGNED:
            return change.name in captured
        iterated = {
            name
            for load, name in self.loads.items()
            if made < load < start
            and self.last_use(load, lambda use: self.is_lazy(use) or self.is_part(use)).at == start
        }
        is_shared = change.how is _How.IN_PLACE
        names = self.aliases(change.name, change.at) if is_shared else {change.name}
        return bool(names & (captured | iterated))

    def fault(self, start: int, changes: Iterable[_Change]) -> str | None:
        """Of the generator that the step `start` makes."""
        use = self.last_use(start, lambda use: self.is_lazy(use) or self.is_generator_call(use.at))
        reader = self.steps[use.at]
        if reader.name.startswith(_KEEPS):
            return "a generator is kept in a variable; write a list comprehension, with [ ]"
        is_loop = reader.name == "FOR_ITER" or use.at in self.inner
        end = self.target(use.at) - 1 if reader.name == "FOR_ITER" else use.at
        for each in changes:
            if each.at == start:
                return f"a generator changes `{each.name}`; write a loop"
            if start < each.at <= end and self.is_seen(each, start):
                if is_loop:
                    return (
                        f"a loop changes `{each.name}`, which its generator reads; "
                        "do that work in the loop"
                    )
                return f"`{each.name}` is extended by a generator that reads it; append in a loop"
        return None


def refuse_lazy_uses(code: CodeType) -> None:
    body = _Body(code)
    changes = list(body.changes())
    for start in filter(body.is_generator_call, body.inner):
        if cause := body.fault(start, changes):
            line = body.steps[body.inner[start]].value.co_firstlineno
            raise TypingError(cause, Loc(code.co_filename, line))
