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

# Whole warps, since each makes a word of a bitmap.
BLOCK_THREADS = 256
# A GPU thread starts with local memory, which is interleaved and cached.
LOCAL_BYTES = 1024

_NEXT, _END, _FAULT, _WORDS = range(4)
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

    def take(self, size: Any) -> Any:
        """The address of so many bytes, which are a multiple of 8."""
        start = self.get(_NEXT)
        room = self.builder.sub(self.get(_END), start)
        self.require(self.builder.icmp_unsigned("<=", size, room), FULL)
        self.set(_NEXT, self.builder.add(start, size))
        return start


def _open_definition(typing: Any, address: Any, size: Any, fault: Any) -> Any:
    """On a GPU, a size of 0 asks for local memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, size, fault = args
        state = cgutils.alloca_once(builder, WORD, _WORDS)
        if on_gpu(builder):
            # Numba's own helper would clear it.
            with builder.goto_entry_block():
                local = builder.alloca(ir.ArrayType(WORD, LOCAL_BYTES // 8))
            is_local = cgutils.is_null(builder, size)
            start = builder.select(is_local, builder.ptrtoint(local, WORD), start)
            size = builder.select(is_local, word(LOCAL_BYTES), size)
        else:
            _call(builder, "pthread_setspecific", _INT, _INT(_key()), state)
        scratch = Scratch(context, builder, state)
        scratch.set(_END, builder.add(start, size))
        scratch.set(_FAULT, fault)
        address = word(0) if on_gpu(builder) else builder.ptrtoint(state, WORD)
        return context.make_tuple(builder, signature.return_type, [address, start])

    return types.UniTuple(types.int64, 2)(*[types.int64] * 3), emit


def _empty_definition(typing: Any, opened: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        state, start = cgutils.unpack_tuple(builder, args[0])
        Scratch(context, builder, builder.inttoptr(state, WORD.as_pointer())).set(_NEXT, start)
        return context.get_dummy_value()

    return types.none(opened), emit


open_scratch = extending.intrinsic(_open_definition)
empty_scratch = extending.intrinsic(_empty_definition)
