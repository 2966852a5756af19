"""The path by which pickles of PyArrow's arrays and types name this class."""

from ._peers.pyarrow_dtype import DLPackDtype as DLPackDtype
