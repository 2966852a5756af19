"""dpctl's queues, which its arrays offer and its protocol takes as `stream`."""

from __future__ import annotations

from typing import Any

from .. import _native

_ONEAPI = 14


def is_queue(stream: object) -> bool:
    return hasattr(stream, "addressof_ref") and hasattr(stream, "submit_barrier")


def queue_address(queue: Any) -> int:
    """The sycl::queue's address; or 0, once it is drained, if colxchg cannot call SYCL."""
    try:
        _native.device_count(_ONEAPI)
    except RuntimeError:
        queue.wait()
        return 0
    return int(queue.addressof_ref())
