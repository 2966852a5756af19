"""PyTorch's quick way across the bus from pageable memory: chunks, through pinned buffers."""

from __future__ import annotations

from collections import deque

import torch

CHUNK_MIB = (4, 16, 64)
SLOTS = 3


class Staging:
    """The host's threads fill or empty one buffer while the bus moves another."""

    def __init__(self, mebibytes: int) -> None:
        self.size = mebibytes << 20
        self.slots = deque(
            (torch.empty(self.size, dtype=torch.uint8, pin_memory=True), torch.cuda.Event())
            for _ in range(SLOTS)
        )

    def chunks(self, device: torch.Tensor, host: torch.Tensor) -> zip[tuple[torch.Tensor, ...]]:
        rows = self.size // device[0].nbytes
        return zip(device.split(rows), host.split(rows), strict=True)

    def slot(self, like: torch.Tensor) -> tuple[torch.Tensor, torch.cuda.Event]:
        self.slots.rotate()
        buffer, event = self.slots[0]
        return buffer[: like.nbytes].view(like.dtype).view(like.shape), event

    def upload(self, device: torch.Tensor, host: torch.Tensor) -> None:
        """The host casts to the device's dtype as it fills a buffer."""
        for to, source in self.chunks(device, host):
            pinned, moved = self.slot(to)
            moved.synchronize()
            pinned.copy_(source)
            to.copy_(pinned, non_blocking=True)
            moved.record()

    def download(self, host: torch.Tensor, device: torch.Tensor) -> None:
        pending: deque[tuple[torch.Tensor, torch.Tensor, torch.cuda.Event]] = deque()

        def finish_one() -> None:
            to, pinned, moved = pending.popleft()
            moved.synchronize()
            to.copy_(pinned)

        for source, to in self.chunks(device, host):
            if len(pending) == SLOTS:
                finish_one()
            pinned, moved = self.slot(source)
            pinned.copy_(source, non_blocking=True)
            moved.record()
            pending.append((to, pinned, moved))
        while pending:
            finish_one()
