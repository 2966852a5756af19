"""The path by which release 0.1 named `cuda_extension`'s class in a pickled kernel."""

from ._numba.gpu import Extension as Extension
