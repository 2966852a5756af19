"""The path by which release 0.1 named `cuda_extension`'s class in a pickled kernel."""

from ._numba.cuda import Extension as Extension
