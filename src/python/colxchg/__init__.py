"""Moves columns between Arrow and DLPack, on the host, on CUDA and on oneAPI.

`from_dlpack` and `from_arrow` each give a `Column`, which every tensor library and every dataframe
library can read. Memory is shared wherever the bytes allow.

`__version__` is the library's version, as text. `DLPACK_VERSION` is the major and minor version of
DLPack that exports carry.
"""

from . import _arguments, _cuda_interface, _native, _runtime, _sources
from ._batches import Batches
from ._builders import from_codes, from_jagged
from ._column import Column, Explanation
from ._copy import copy, prepare_copy
from ._encoder import Encoder
from ._encoder_outputs import Jagged, Matrix, Padded, Tensor
from ._functions import from_children, from_chunks
from ._matrix import categories, from_matrix, to_matrix, to_matrix_mask
from ._native import from_arrow, from_dlpack, nvrtc_version, set_thread_count, thread_count, trim
from ._peers import host_arrays as _host_arrays
from ._peers import numpy_arrays as _numpy_arrays
from ._peers import pools as _pools
from ._peers import registration as _registration
from ._peers import tensors as _tensors
from ._peers.guessing import set_consumer_guessing
from ._ragged import from_padded, to_jagged, to_padded
from ._runtime import (
    add_nvrtc_directory,
    cache_directory,
    counters,
    device_count,
    get_cdef,
    get_include,
    get_library,
)
from ._stream import Stream

__all__ = [
    "DLPACK_VERSION",
    "Batches",
    "Column",
    "Encoder",
    "Explanation",
    "Jagged",
    "Matrix",
    "Padded",
    "Stream",
    "Tensor",
    "__version__",
    "add_nvrtc_directory",
    "cache_directory",
    "categories",
    "copy",
    "counters",
    "device_count",
    "from_arrow",
    "from_children",
    "from_chunks",
    "from_codes",
    "from_dlpack",
    "from_jagged",
    "from_matrix",
    "from_padded",
    "get_cdef",
    "get_include",
    "get_library",
    "nvrtc_version",
    "prepare_copy",
    "set_consumer_guessing",
    "set_thread_count",
    "thread_count",
    "to_jagged",
    "to_matrix",
    "to_matrix_mask",
    "to_padded",
    "trim",
]

__version__, DLPACK_VERSION = _native.versions()

_native.configure(
    _arguments.parse_target,
    _arguments.parse_any_stream,
    _cuda_interface.import_interface,
    _numpy_arrays.import_array,
    _sources.import_table,
    _tensors.current_stream,
    _tensors.will_write,
    _pools.with_pool,
    _pools.Pooled,
    _host_arrays.apparent_class,
)
_registration.watch_imports()
_runtime.add_nvrtc_wheels()
