"""The path by which release 0.1 named these classes in the files of Numba's `cache=True`."""

from ._numba.types import Bytes, Cursor, Items, Node, Rows, Schema, Struct

__all__ = ["Bytes", "Cursor", "Items", "Node", "Rows", "Schema", "Struct"]
