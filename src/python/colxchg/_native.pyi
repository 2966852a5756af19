from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self, overload

from ._arguments import CudaStream, Device, Fill
from ._column import Column
from ._peers.consumers import Consumer
from ._peers.cudf_inputs import Node
from ._peers.pools import Allocator, Pooled

class Handle:
    __dlpack_c_exchange_api__: ClassVar[object]
    _copy: int
    _flags: int
    _consumer: Consumer | None
    _fill: Fill | None
    _has_tensor_extension: bool
    @property
    def type(self) -> str: ...
    @property
    def format(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def read_only(self) -> bool: ...
    @property
    def chunk_count(self) -> int: ...
    @property
    def child_count(self) -> int: ...
    @property
    def null_count(self) -> int: ...
    @property
    def c_pointer(self) -> int: ...
    def __len__(self) -> int: ...
    def __dlpack__(
        self,
        *,
        stream: CudaStream = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def _export_schema(self) -> object: ...
    def _export_array(
        self, on_device: bool, flags: int, stream: CudaStream = None, /
    ) -> tuple[object, object]: ...
    @property
    def usm_type(self) -> str | None: ...
    def _with_options(
        self, copy: bool | None, flags: int, fill: Fill | None, consumer: Consumer | None = None, /
    ) -> Column: ...
    def _view(self) -> tuple[int, tuple[int, ...], tuple[int, ...]] | None: ...
    def _slice(self, start: int, length: int, /) -> Column: ...
    def _chunk(self, index: int, /) -> Column: ...
    def _child(self, index: int, copy: bool | None, stream: CudaStream, /) -> Column: ...
    def _child_name(self, index: int, /) -> str: ...
    def _find_child(self, name: str, /) -> int: ...
    def _part(self, part: int, copy: bool | None, stream: CudaStream, /) -> Column: ...
    def _move(self, device: Device | None, copy: bool | None, stream: CudaStream, /) -> Column: ...
    def _join(self, device: Device | None, copy: bool | None, stream: CudaStream, /) -> Column: ...
    def _validate(self, stream: CudaStream, /) -> None: ...
    def _wait(self, stream: CudaStream, /) -> None: ...
    def _explain(
        self,
        target: int,
        flags: int,
        device: Device | None,
        copy: bool | None,
        stream: CudaStream,
        /,
    ) -> tuple[int, str]: ...
    def _describe_values(self) -> str: ...

class Reader:
    def __new__(cls, source: object, /) -> Reader: ...
    @overload
    def read(
        self, all: Literal[True], device: Device | None, copy: bool | None, stream: CudaStream, /
    ) -> Column: ...
    @overload
    def read(
        self, all: Literal[False], device: Device | None, copy: bool | None, stream: CudaStream, /
    ) -> Column | None: ...
    def prefetch(
        self, depth: int, device: Device | None, copy: bool | None, pooled: Pooled | None, /
    ) -> None: ...
    def export(
        self,
        on_device: bool,
        device: Device | None,
        copy: bool | None,
        flags: int,
        pooled: Pooled | None = None,
        /,
    ) -> object: ...
    def schema(self) -> object: ...
    def empty_batch(self) -> Column: ...
    def close(self, is_impatient: bool, /) -> None: ...

def from_dlpack(
    obj: object,
    /,
    *,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column: ...
def from_arrow(
    obj: object,
    /,
    *,
    device: Device | None = None,
    copy: bool | None = None,
    stream: CudaStream = None,
    allocator: Allocator = None,
) -> Column: ...
def from_buffers(owner: object, root: Node, gpu: int, stream: int, /) -> Column: ...
def from_address(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: tuple[int, int],
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    read_only: bool,
    stream: CudaStream,
    /,
) -> Column: ...
def compose(
    columns: tuple[Column, ...],
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    names: tuple[str, ...] | None = ...,
    /,
) -> Column: ...
def copy(
    dst: object,
    src: object,
    stream: CudaStream,
    mode: int,
    cast: bool,
    allow: int,
    offset: object,
    scale: object,
    /,
) -> None: ...
def copy_torch(dst: object, src: object, allow: int | None, /) -> bool: ...
def to_tensor(
    column: Column,
    dtype: tuple[int, int, int],
    allow: int,
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    /,
) -> Column: ...
def lookup_type(column: Column, make: Callable[[Any], Any], /) -> Any: ...
def lookup_bit(node: int, /) -> int: ...
def lookup_table(column: Column, stream: CudaStream = ..., /) -> tuple[int, int, int]: ...
def lookup_allocate(
    column: Column, dtype: tuple[int, int], stream: CudaStream, /
) -> tuple[Column, int, int]: ...
def to_matrix(
    table: Column,
    is_mask: bool,
    dtype: tuple[int, int, int],
    order: int,
    allow: int,
    nan_is_null: bool,
    fields: tuple[tuple[int, Fill | None, Column | None], ...] | None,
    device: Device | None,
    out: object,
    stream: CudaStream,
    /,
) -> Column: ...
def categories(column: Column, stream: CudaStream, /) -> Column: ...
def learner_new(outputs: tuple[Any, ...], stream: CudaStream, /) -> object: ...
def learner_add(
    learner: object, table: Column, stream: CudaStream, types_may_differ: bool, /
) -> bool: ...
def learner_finish(learner: object, /) -> object: ...
def encoder_apply(
    encoder: object,
    keys: tuple[str, ...],
    table: Column,
    device: Device | None,
    stream: CudaStream,
    /,
) -> dict[str, Any]: ...
def encoder_output(
    encoder: object, output: int, /
) -> tuple[str, int, int, int, bytes, int, int, int] | None: ...
def encoder_input(
    encoder: object, output: int, index: int, /
) -> tuple[str, int, int, int, bytes, bytes, int]: ...
def encoder_categories(encoder: object, output: int, index: int, /) -> Column: ...
def encoder_serialize(encoder: object, /) -> bytes: ...
def encoder_deserialize(data: bytes, /) -> object: ...
def from_matrix(
    matrix: Column,
    dtype: tuple[int, int, int],
    allow: int,
    names: tuple[str, ...] | None,
    mask: Column | None,
    nan_is_null: bool,
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    /,
) -> Column: ...
def convert_lists(
    lists: Column,
    fields: tuple[Any, ...],
    device: Device | None,
    stream: CudaStream,
    side: int = ...,
    truncate: int = ...,
    has_width: bool = ...,
    width: int = ...,
    max_width: int = ...,
    multiple_of: int = ...,
    mask_dtype: tuple[int, int, int] = ...,
    mask_out: object = ...,
    /,
) -> tuple[Column, ...]: ...
def take(
    column: Column, indices: Column, device: Device | None, stream: CudaStream, /
) -> Column: ...
def take_range(
    column: Column,
    start: int,
    step: int,
    count: int,
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    /,
) -> Column: ...
def select(table: Column, positions: bytes, /) -> Column: ...
def with_validity(column: Column, mask: Column, stream: CudaStream, /) -> Column: ...
def from_jagged(
    values: Column,
    offsets: object,
    lengths: object,
    mask: object,
    kind: int,
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    /,
) -> Column: ...
def from_codes(
    codes: Column,
    categories: Column,
    is_ordered: bool,
    device: Device | None,
    copy: bool | None,
    stream: CudaStream,
    /,
) -> Column: ...
def from_padded(
    values: Column, mask: Column, device: Device | None, stream: CudaStream, /
) -> Column: ...
def serialize(column: Column, /) -> tuple[Any, Any]: ...
def deserialize(header: Column, data: Column, /) -> Column: ...
def configure(
    parse_device: Callable[[Any], tuple[int, int, int]],
    parse_stream: Callable[[Any], tuple[int, int]],
    import_interface: Callable[[Any, int], Column],
    import_array: Callable[[Any, bool], Column | None],
    import_table: Callable[[Any, Any, Any, Any], Column | None],
    current_stream: Callable[[Any, int], int | None],
    will_write: Callable[[Any], None],
    with_pool: Callable[[CudaStream, Allocator], CudaStream],
    pooled_type: type[Pooled],
    apparent_class: Callable[[Column], type],
    /,
) -> None: ...
def versions() -> tuple[str, tuple[int, int]]: ...
def device_count(kind: int, /) -> int: ...
def add_nvrtc_directory(directory: bytes, /) -> None: ...
def cache_directory() -> str: ...
def counter(which: int, /) -> int: ...
def nvrtc_version() -> tuple[int, int]: ...
def outline(schema: object, /) -> tuple[str, list[Any]]: ...
def field_count(schema: object, /) -> int | None: ...
def pandas_index(schema: object, /) -> tuple[bytes | None, list[str]]: ...
def export_nothing() -> tuple[object, object]: ...
def export_iterator(
    first: Column, rest: Iterator[object], convert: Callable[[object], Column], /
) -> object: ...
def stop_exported_threads(is_impatient: bool, /) -> None: ...
def trim() -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def batches_new(
    table: Column | None,
    opener: Callable[[int], object],
    block_rows: bytes | None,
    sample: Column | None,
    row_bytes: int,
    threads: int,
    encoder: object,
    options: tuple[Any, ...],
    device: object,
    stream: object,
    /,
) -> object: ...
def batches_count(batches: object, /) -> int: ...
def batches_state(batches: object, epoch: int, /) -> bytes: ...
def batches_check_state(batches: object, state: bytes, /) -> None: ...

class Epoch:
    def __new__(cls, batches: object, state: bytes, encoder: object, keys: object, /) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def window_rows(self) -> int: ...
    def close(self, is_impatient: bool, /) -> None: ...
