"""The outer loop and the kernel of map_rows.

Both take addresses as integers, which are the cheapest arguments that Numba has, and make the
bitmaps of 32 rows at a time.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from .. import _native
from . import rewrites
from .arguments import unpacker
from .compile_errors import naming_lines
from .faults import RAISED, report
from .functions import Copier, RowFunction
from .gpu import LAUNCH_WORD
from .gpu import cuda as numba_cuda
from .lowering import SequenceReader
from .models import WORD, pack, table_at, word
from .numbers import as_result
from .scratch import BLOCK_THREADS, empty_scratch, open_scratch
from .types import Kind, Rows
from .writer import nested_writer, row_beginner

# Each entry holds compiled code, so the cache is bounded for programs that keep making functions.
_KEPT_LOOPS = 256
_LOOP_WORDS = 6
# The words before the arguments': the address of the scratch memory, and one thread's bytes.
_SCRATCH_WORDS = 2
_ROOT_BITMAP = _native.lookup_bit(0)
# The options of a decorator that change results, and so pass to a copy of its function.
_OPTIONS = "fastmath", "error_model", "boundscheck"


class Job(NamedTuple):
    """All that a loop is compiled for. `result` is a number's type, or an Arrow type's nodes."""

    function: RowFunction
    rows: Rows
    result: Any
    arguments: tuple[Any, ...]
    word_count: int

    @property
    def is_nested(self) -> bool:
        return isinstance(self.result, tuple)

    @property
    def gives_integers(self) -> bool:
        if self.is_nested:
            return any(node[0] in (Kind.INT, Kind.UINT) for node in self.result)
        return isinstance(self.result, types.Integer)

    @property
    def signature(self) -> Any:
        words = types.UniTuple(types.int64, _SCRATCH_WORDS + self.word_count)
        return types.none(*[types.int64] * _LOOP_WORDS, words)

    @property
    def kernel_signature(self) -> Any:
        """The same words, in the form that is quickest to launch."""
        count = _LOOP_WORDS + _SCRATCH_WORDS + self.word_count
        return types.none(types.UniTuple(LAUNCH_WORD, count))

    @property
    def has_items(self) -> bool:
        return self.is_nested and any(node.level for node in self.result)

    def writer(self, is_counting: bool = False) -> Any:
        if self.is_nested:
            return nested_writer(self.result, is_counting)
        return _result_writer(self.result)

    def compiled(self, is_decorated: bool, copier: Copier, is_counted: bool = False) -> Any:
        """A function that is decorated for the target, and gives a number, is used as it is."""
        function = self.function.given
        with naming_lines(self.function.plain.__code__):
            if is_decorated and not self.is_nested:
                rewrites.decorated.add(self.function.plain)
            else:
                function = copier.function(self.function.plain, is_counted)
            function.get_call_template((self.rows.item, *self.arguments), {})
        return function


@dataclasses.dataclass
class Loop:
    """`scratch_bytes` are each thread's, and grow until its rows fit. None if it builds no list."""

    job: Job
    compile: Callable[[int, bool], Any]
    scratch_bytes: int | None
    variants: dict[tuple[int, bool], Any] = dataclasses.field(default_factory=dict)

    def variant(self, bitmaps: int, is_counting: bool = False) -> Any:
        """The code for a column with these validity bitmaps. It tests for no others, if it can."""
        key = bitmaps if bitmaps in (0, _ROOT_BITMAP) else -1, is_counting
        if key not in self.variants:
            with naming_lines(self.job.function.plain.__code__):
                self.variants[key] = self.compile(*key)
        return self.variants[key]


def _opener(rows: Rows, mask: int) -> Any:
    """Makes a view with no length, for `_row` alone to read. Only `mask`'s nodes have bitmaps."""

    def open_rows(typing: Any, table: Any, bitmaps: Any, fault: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            table, bitmaps = table_at(builder, rows, args[0]), builder.and_(args[1], word(mask))
            return pack(context, builder, rows, table, bitmaps, args[2])

        return rows(*[types.int64] * 3), emit

    return extending.intrinsic(open_rows)


def _row_definition(typing: Any, rows: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return SequenceReader(context, builder, rows, args[0]).at(args[1])

    return rows.item(rows, types.int64), emit


_row = extending.intrinsic(_row_definition)


def _result_writer(dtype: Any) -> Any:
    """Stores a number, and gives whether it is valid and, for a bool, whether it is true."""

    def write(typing: Any, result: Any, values: Any, position: Any, fault: Any) -> Any:
        number = result.type if isinstance(result, types.Optional) else result
        if not isinstance(number, types.Integer | types.Float | types.Boolean | types.NoneType):
            raise TypingError(
                f"the function gives {result}; return a real number or None, or pass an Arrow type"
            )

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            valid, value = cgutils.true_bit, args[0]
            zero = context.get_constant(dtype, 0)
            if isinstance(result, types.Optional):
                optional = context.make_helper(builder, result, value)
                valid, value = cgutils.as_bool_bit(builder, optional.valid), optional.data
            if number == types.none:
                valid, value = cgutils.false_bit, zero
            else:
                value = builder.select(valid, value, value.type(0))
                value = as_result(context, builder, value, number, dtype, args[3])
            if dtype != types.boolean:
                pointer = builder.inttoptr(args[1], value.type.as_pointer())
                builder.store(value, builder.gep(pointer, [args[2]]))
                value = cgutils.false_bit
            return context.make_tuple(builder, signature.return_type, [valid, value])

        return types.UniTuple(types.boolean, 2)(result, *[types.int64] * 3), emit

    return extending.intrinsic(write)


def _store_bits_definition(typing: Any, bitmap: Any, position: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], ir.IntType(32).as_pointer())
        builder.store(args[2], builder.gep(pointer, [args[1]]))
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.uint32), emit


_store_bits = extending.intrinsic(_store_bits_definition)


def _integers_definition(typing: Any, given: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = [builder.ptrtoint(each, WORD) for each in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, len(given))(given), emit


_integers = extending.intrinsic(_integers_definition)


def _reporting(step: Callable[..., Any]) -> Any:
    """Calls `step`. A kernel discards exceptions, so this records one in the fault word."""

    def call(
        typing: Any, table: Any, bitmaps: Any, fault: Any, position: Any, values: Any, words: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            known = len(builder.function.blocks)
            result = context.compile_internal(builder, step, signature, args)
            for block in builder.function.blocks[known:]:
                if isinstance(block.terminator, ir.Ret):
                    leaving = ir.IRBuilder(block)
                    leaving.position_before(block.terminator)
                    # Use the second fault word, so that an accessor's fault is not overwritten.
                    report(leaving, leaving.add(args[2], word(WORD.width // 8)), RAISED)
            return result

        return types.UniTuple(types.boolean, 2)(*[types.int64] * 5, words), emit

    return extending.intrinsic(call)


def _loop(job: Job, function: Any, needs_scratch: bool, mask: int) -> Callable[..., None]:
    """For a nested result, `values` is its table and `other` its levels' counts."""
    open_rows, unpack = _opener(job.rows, mask), unpacker(job.arguments, _SCRATCH_WORDS)
    write = job.writer()
    is_nested, is_bits = job.is_nested, job.result == types.boolean

    def loop(
        table: int, bitmaps: int, length: int, step: int, values: int, other: int, words: Any
    ) -> None:
        view, arguments = open_rows(table, bitmaps, 0), unpack(words, 0)
        scratch = open_scratch(words[0], words[1], 0) if needs_scratch else ()
        valid_bits = true_bits = position = 0
        # A store for each row costs less than the mispredicted end of an inner loop.
        while position < length:
            if needs_scratch:
                empty_scratch(scratch)
            result = function(_row(view, position), *arguments)
            valid, true = write(result, values, position, other if is_nested else 0)
            lane = position & 31
            if not is_nested:
                valid_bits = (valid_bits if lane else 0) | valid << lane
                _store_bits(other, position >> 5, valid_bits)
            if is_bits:
                true_bits = (true_bits if lane else 0) | true << lane
                _store_bits(values, position >> 5, true_bits)
            position += step if is_nested else 1

    return loop


@functools.lru_cache(maxsize=_KEPT_LOOPS)
def host_loop(job: Job) -> Loop:
    jit: Any = numba.njit
    given = getattr(job.function.given, "targetoptions", {})
    options = {name: given[name] for name in _OPTIONS if given.get(name) is not None}
    # Programs that give one number may use all of Numba's own lists.
    copier = Copier(jit(forceinline=True, **options), job.is_nested, job.gives_integers)
    function = job.compiled(extending.is_jitted(job.function.given), copier)

    def compile_loop(mask: int, is_counting: bool) -> Any:
        return jit(job.signature, nogil=True)(_loop(job, function, copier.needs_scratch, mask))

    return Loop(job, compile_loop, 0 if copier.needs_scratch else None)


def _kernel(
    job: Job, function: Any, needs_scratch: bool, mask: int, is_counting: bool
) -> Callable[..., None]:
    """For a nested result, `values` is its table."""
    cuda = numba_cuda()
    open_rows, unpack = _opener(job.rows, mask), unpacker(job.arguments, _SCRATCH_WORDS)
    write = job.writer(is_counting)
    begin_row = row_beginner(job.result if job.is_nested else (), is_counting)
    is_nested, is_bits = job.is_nested, job.result == types.boolean

    def step(table: int, bitmaps: int, fault: int, position: int, values: int, words: Any) -> Any:
        row = _row(open_rows(table, bitmaps, fault), position)
        return write(function(row, *unpack(words, fault)), values, position, fault)

    reporting_step = _reporting(step)

    def kernel(given: Any) -> None:
        table, bitmaps, length, fault, values, validity = _integers(given)[:_LOOP_WORDS]
        words = _integers(given)[_LOOP_WORDS:]
        position = cuda.grid(1)
        own = words[0] + position * words[1]
        scratch = open_scratch(own, words[1], fault) if needs_scratch else ()
        # A whole block goes round together, and again only if scratch memory limits the grid.
        while position - position % BLOCK_THREADS < length:
            valid = true = False
            if needs_scratch:
                empty_scratch(scratch)
            if position < length:
                begin_row(values, position)
                valid, true = reporting_step(table, bitmaps, fault, position, values, words)
            writes_word = position & 31 == 0 and position < length
            if not is_nested:
                valid_bits = cuda.ballot_sync(0xFFFFFFFF, valid)
                if writes_word:
                    _store_bits(validity, position >> 5, valid_bits)
            if is_bits:
                true_bits = cuda.ballot_sync(0xFFFFFFFF, true)
                if writes_word:
                    _store_bits(values, position >> 5, true_bits)
            if not needs_scratch:
                break
            position += cuda.gridsize(1)

    return kernel


def kernels(job: Job, compile_kernel: Callable[[Any], Any]) -> Loop:
    cuda = numba_cuda()
    given = getattr(job.function.given, "targetoptions", {})
    decorate = cuda.jit(device=True, fastmath=bool(given.get("fastmath")))
    copier = Copier(decorate, own_lists=True, exact=job.gives_integers)
    is_decorated = isinstance(job.function.given, cuda.dispatcher.CUDADispatcher)
    function = job.compiled(is_decorated, copier, job.has_items)

    def compile_variant(mask: int, is_counting: bool) -> Any:
        return compile_kernel(_kernel(job, function, copier.needs_scratch, mask, is_counting))

    return Loop(job, compile_variant, 0 if copier.needs_scratch else None)


@functools.lru_cache(maxsize=_KEPT_LOOPS)
def device_kernel(job: Job, gpu: int) -> Loop:
    """The kernels for the current GPU, whose index only tells the cache's entries apart."""
    return kernels(job, numba_cuda().jit(job.kernel_signature))
