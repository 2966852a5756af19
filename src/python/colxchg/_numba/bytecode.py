"""Follows a value through CPython's bytecode, to the instruction that takes it from the stack."""

from __future__ import annotations

import bisect
import dis
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, NamedTuple

_IGNORED = "PRECALL", "KW_NAMES", "NOP", "NOT_TAKEN", "EXTENDED_ARG"
# These read the top of the stack, and may leave it no lower.
_PEEKS = "COPY", "UNPACK_", "LOAD_ATTR", "LOAD_METHOD", "FOR_ITER", "GET_ITER"
_NO_RESULT = "POP_", "STORE_", "JUMP", "END_", "MAKE_CELL"
# A value under a loop or a conditional expression is next used after it.
_FOLLOWED = "FOR_ITER", "JUMP_FORWARD"


class Step(NamedTuple):
    """`value` is a name, a constant, an operator or a jump's offset. `effect` is on the stack."""

    name: str
    value: Any
    offset: int
    effect: int


class Use(NamedTuple):
    """The step that takes a value, and how many of its operands lie above that value."""

    at: int
    above: int


def _steps(each: dis.Instruction) -> Iterator[Step]:
    """The same steps for what each version of Python writes in its own way."""
    name = each.opname
    if name != "LOAD_FAST_AND_CLEAR" and (moves := re.findall("(?:LOAD|STORE)_FAST", name)):
        variables = each.argval if len(moves) > 1 else [each.argval]
        for move, variable in zip(moves, variables, strict=True):
            yield Step(move, variable, each.offset, 1 if move == "LOAD_FAST" else -1)
    elif name == "CALL":
        yield Step(name, None, each.offset, -1 - each.argval)
    elif name in ("BINARY_OP", "BINARY_SUBSCR"):
        yield Step("BINARY_OP", each.argrepr or "[]", each.offset, -1)
    elif name not in _IGNORED:
        effect = dis.stack_effect(each.opcode, each.arg, jump=name in _FOLLOWED)
        yield Step(name, each.argval, each.offset, effect)


class Bytecode:
    def __init__(self, code: CodeType) -> None:
        self.steps = [step for each in dis.get_instructions(code) for step in _steps(each)]

    def target(self, jump: int) -> int:
        return bisect.bisect_left(self.steps, self.steps[jump].value, key=lambda step: step.offset)

    def may_skip(self, at: int, end: int) -> bool:
        """Whether a jump can pass over a step on the way to a later one."""
        jumps = (each for each in range(at) if re.search("JUMP|FOR_ITER", self.steps[each].name))
        return any(at < self.target(each) <= end for each in jumps)

    def use(self, made: int) -> Use:
        """Of the value that the step `made` leaves on top."""
        at, above = made + 1, 0
        while at < len(self.steps) - 1:
            step = self.steps[at]
            after = above + step.effect
            if step.name == "SWAP":
                after = {0: step.value - 1, step.value - 1: 0}.get(above, above)
            elif (
                after < 0
                or (after == 0 and not step.name.startswith(_NO_RESULT))
                or (above == 0 and step.name.startswith(_PEEKS))
            ):
                break
            at, above = self.target(at) if step.name in _FOLLOWED else at + 1, after
        return Use(at, above)

    def last_use(self, made: int, passes_on: Callable[[Use], bool]) -> Use:
        """Goes on with the result of each step that `passes_on` the value."""
        use = self.use(made)
        while passes_on(use):
            use = self.use(use.at)
        return use

    def callee(self, call: int) -> int | None:
        """The step that gives a call its function."""
        operands = (at for at in range(call) if self.steps[at].name != "PUSH_NULL")
        return next((at for at in operands if self.use(at).at == call), None)
