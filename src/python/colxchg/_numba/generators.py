"""Makes a generator expression a list."""

from __future__ import annotations

import dis
import inspect
import itertools
from types import CodeType

# The constant that stands for the list of a generator expression.
GENERATED = "__colxchg_generated__"


def is_generator(code: object) -> bool:
    return isinstance(code, CodeType) and code.co_name == "<genexpr>"


def with_plain_calls(code: CodeType) -> CodeType:
    """Python 3.14 has a loop over a generator beside each call of `any`, `all` or `tuple` on one.

    A list is no iterator, so this jumps over that loop.
    """
    steps, raw = list(dis.get_instructions(code)), bytearray(code.co_code)
    for at, (first, second) in enumerate(itertools.pairwise(steps)):
        if (first.opname, second.opname) == ("LOAD_COMMON_CONSTANT", "IS_OP"):
            call = next(step.argval for step in steps[at:] if step.opname == "POP_JUMP_IF_FALSE")
            high, low = divmod((call - second.offset) // 2, 256)
            jump = dis.opmap["EXTENDED_ARG"], high, dis.opmap["JUMP_FORWARD"], low
            raw[steps[at - 1].offset : second.offset] = jump
    return code.replace(co_code=bytes(raw))


def as_list(code: CodeType) -> CodeType:
    """A generator expression as a list comprehension, which Numba compiles.

    Each instruction keeps its place, so no jump or line changes.
    """
    steps, raw = list(dis.get_instructions(code)), bytearray(code.co_code)
    names = [step.opname for step in steps]

    def put(at: int, name: str, argument: int = 0) -> None:
        raw[steps[at].offset : steps[at].offset + 2] = dis.opmap[name], argument

    start, given = names.index("RETURN_GENERATOR"), names.index("YIELD_VALUE")
    end = next(at for at, name in enumerate(names) if name in ("RETURN_VALUE", "RETURN_CONST"))
    loops = (step for step in steps[:given] if step.opname == "FOR_ITER")
    put(start, "LOAD_CONST", len(code.co_consts))
    put(given, "LIST_APPEND", 1 + sum(step.argval > steps[given].offset for step in loops))
    # What follows the return handles a StopIteration, and the constant before it is None.
    constant = [end - 1] if names[end] == "RETURN_VALUE" else []
    for at in start + 1, given + 1, given + 2, *constant:
        put(at, "NOP")
    put(end, "RETURN_VALUE")
    return code.replace(
        co_code=bytes(raw),
        co_consts=(*code.co_consts, GENERATED),
        co_flags=code.co_flags & ~inspect.CO_GENERATOR,
        co_stacksize=code.co_stacksize + 1,
    )
