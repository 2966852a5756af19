"""The memory in which a row's lists lie. It is one thread's, and is emptied for each row.

Compiled code finds its state with no argument: through a pthread key on the CPU, and in shared
memory on a GPU. A row that needs more stops its pass, which is then run again with more.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .faults import FULL, require
from .models import WORD, on_gpu, word

# Whole warps, since each makes a word of a bitmap. Few, as a block waits for its longest row.
BLOCK_THREADS = 128
# A GPU thread starts with local memory, which is interleaved and cached.
LOCAL_BYTES = 1024

# A GPU thread's spare is global memory, on which a row goes on if it outgrows local memory.
_NEXT, _END, _FAULT, _SPARE, _SPARE_END, _WORDS = range(6)
_SHARED_MEMORY = 3
_INT = ir.IntType(32)


@functools.cache
def _key() -> int:
    key = ctypes.c_uint()
    if code := ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), None):
        raise OSError(code, "no key is left for the lists of row functions")
    return key.value


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


class Scratch:
    """Emits the use of the calling thread's state."""

    def __init__(self, context: Any, builder: Any, state: Any = None) -> None:
        self.context, self.builder, self.state, self.step = context, builder, state, 1
        if on_gpu(builder):
            lane = _call(builder, "llvm.nvvm.read.ptx.sreg.tid.x", _INT)
            self.state, self.step = builder.gep(self._shared(), [_INT(0), lane]), BLOCK_THREADS
        elif state is None:
            self.state = _call(builder, "pthread_getspecific", WORD.as_pointer(), _INT(_key()))
            # This lets LLVM ask once for each row, and keep loaded values across the call.
            for name in "inaccessiblememonly", "readonly", "nounwind":
                self.state.callee.attributes.add(name)

    def _shared(self) -> Any:
        module, name = self.builder.module, "colxchg_scratch"
        if name not in module.globals:
            kind = ir.ArrayType(WORD, _WORDS * BLOCK_THREADS)
            states = ir.GlobalVariable(module, kind, name, _SHARED_MEMORY)
            states.linkage, states.align = "linkonce_odr", 8
            states.initializer = ir.Constant(kind, ir.Undefined)
        return module.globals[name]

    def get(self, member: int) -> Any:
        return self.builder.load(self.builder.gep(self.state, [word(member * self.step)]))

    def set(self, member: int, value: Any) -> None:
        self.builder.store(value, self.builder.gep(self.state, [word(member * self.step)]))

    def require(self, holds: Any, code: int) -> None:
        require(self.context, self.builder, self.get(_FAULT), holds, code)

    def give_back(self, start: Any, size: Any) -> None:
        """If these bytes were the last to be taken, the next `take` may start with them."""
        builder = self.builder
        is_last = builder.icmp_unsigned("==", builder.add(start, size), self.get(_NEXT))
        is_aligned = cgutils.is_null(builder, builder.and_(start, word(7)))
        with builder.if_then(builder.and_(is_last, is_aligned)):
            self.set(_NEXT, start)

    def take(self, size: Any) -> Any:
        """The address of so many bytes, which are a multiple of 8."""
        builder = self.builder

        def fits() -> Any:
            return builder.icmp_unsigned("<=", size, builder.sub(self.get(_END), self.get(_NEXT)))

        with builder.if_then(builder.not_(fits()), likely=False):
            self.require(builder.icmp_unsigned("!=", self.get(_END), self.get(_SPARE_END)), FULL)
            self.set(_NEXT, self.get(_SPARE))
            self.set(_END, self.get(_SPARE_END))
            self.require(fits(), FULL)
        start = self.get(_NEXT)
        self.set(_NEXT, builder.add(start, size))
        return start


def _open_definition(typing: Any, address: Any, size: Any, fault: Any) -> Any:
    """Gives the address of the state, and the start and the end of a row's first memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, size, fault = args
        state, end = cgutils.alloca_once(builder, WORD, _WORDS), builder.add(start, size)
        scratch = Scratch(context, builder, state)
        for member, value in (_FAULT, fault), (_SPARE, start), (_SPARE_END, end):
            scratch.set(member, value)
        if on_gpu(builder):
            # Numba's own helper would clear it.
            with builder.goto_entry_block():
                start = builder.ptrtoint(builder.alloca(ir.ArrayType(WORD, LOCAL_BYTES // 8)), WORD)
            opened = word(0), start, builder.add(start, word(LOCAL_BYTES))
        else:
            _call(builder, "pthread_setspecific", _INT, _INT(_key()), state)
            opened = builder.ptrtoint(state, WORD), start, end
        return context.make_tuple(builder, signature.return_type, opened)

    return types.UniTuple(types.int64, 3)(*[types.int64] * 3), emit


def _empty_definition(typing: Any, opened: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        state, start, end = cgutils.unpack_tuple(builder, args[0])
        scratch = Scratch(context, builder, builder.inttoptr(state, WORD.as_pointer()))
        scratch.set(_NEXT, start)
        scratch.set(_END, end)
        return context.get_dummy_value()

    return types.none(opened), emit


open_scratch = extending.intrinsic(_open_definition)
empty_scratch = extending.intrinsic(_empty_definition)
