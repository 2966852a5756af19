"""Other loaders' epochs of shuffled batches, each by the best routes found for it."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import torch
from pyarrow import parquet
from torch.nn.utils.rnn import pad_sequence

# Starts an epoch, whose batches are dicts of tensors.
Loader = Callable[[], Iterable[Any]]
Loaders = dict[str, Loader]

DENSE, IDS = [f"x{at}" for at in range(13)], [f"id{at}" for at in range(26)]


def optional(name: str) -> Any:
    if importlib.util.find_spec(name.partition(".")[0]):
        return importlib.import_module(name)
    print(f"Left out {name}, which is not installed")
    return None


def click_log(rows: int) -> Any:
    def column(seed: int) -> Any:
        draw = np.random.default_rng(seed)
        if seed < len(DENSE):
            return draw.random(rows, np.float32)
        if seed < len(DENSE + IDS):
            return draw.integers(0, 10 ** (seed % 6 + 2), rows, np.int32)
        return draw.integers(0, 2, rows, np.int8)

    with ThreadPoolExecutor() as pool:
        return pa.table(list(pool.map(column, range(40))), [*DENSE, *IDS, "label"])


def as_tensors(table: Any, device: str = "cpu") -> dict[str, torch.Tensor]:
    def matrix(names: list[str], dtype: Any) -> Any:
        return np.stack([table[name].to_numpy() for name in names], dtype=dtype).T

    arrays = {
        "dense": matrix(DENSE, np.float32),
        "ids": matrix(IDS, np.int64),
        "label": table["label"].to_numpy().astype(np.float32),
    }
    return {key: torch.from_numpy(each).to(device).contiguous() for key, each in arrays.items()}


def by_take(table: Any, size: int, device: str) -> Loaders:
    def epoch() -> Iterator[Any]:
        order = np.random.default_rng().permutation(len(table))
        for start in range(0, len(table), size):
            yield as_tensors(table.take(order[start : start + size]), device)

    return {"PyArrow, take and NumPy": epoch}


def from_matrices(tensors: dict[str, torch.Tensor], size: int) -> Loaders:
    shuffle = partial(torch.randperm, len(tensors["label"]), device=tensors["label"].device)

    def each_batch() -> Iterator[Any]:
        for rows in shuffle().split(size):
            yield {key: each.index_select(0, rows) for key, each in tensors.items()}

    def at_once() -> Iterator[Any]:
        order = shuffle()
        parts = (each.index_select(0, order).split(size) for each in tensors.values())
        return (dict(zip(tensors, batch, strict=True)) for batch in zip(*parts, strict=True))

    return {"PyTorch, index_select": each_batch, "PyTorch, shuffling a whole copy": at_once}


def decoders(folder: Path) -> Loaders:
    """They give tables, in the files' order."""

    def by_row_groups() -> Iterator[Any]:
        def read(place: tuple[Path, int]) -> Any:
            return parquet.ParquetFile(place[0]).read_row_group(place[1], use_threads=False)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            yield from pool.map(read, groups)

    groups = [
        (path, group)
        for path in folder.iterdir()
        for group in range(parquet.read_metadata(path).num_row_groups)
    ]
    return {
        "PyArrow, only decoding: a scan": ds.dataset(folder).to_batches,
        "PyArrow, only decoding: row groups on threads": by_row_groups,
    }


def hugging_face(table: Any, size: int) -> Loaders:
    if not (datasets := optional("datasets")):
        return {}
    data = datasets.Dataset(table, fingerprint="click log").with_format("arrow")
    iterable = data.to_iterable_dataset(num_shards=64).shuffle(buffer_size=100_000)
    return {
        "Hugging Face, shuffle": lambda: map(as_tensors, data.shuffle().iter(size)),
        "Hugging Face, a shuffle buffer": lambda: map(
            as_tensors, iterable.with_format("arrow").iter(size)
        ),
    }


def ray_data(table: Any, size: int) -> Loaders:
    if not (ray := optional("ray")):
        return {}
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init("local", include_dashboard=False, ignore_reinit_error=True, logging_level="ERROR")
    ray.data.DataContext.get_current().enable_progress_bars = False
    step = 1 << 18
    data = ray.data.from_arrow([table[at : at + step] for at in range(0, len(table), step)])

    def read(rows: Any, **keywords: int) -> Iterable[Any]:
        return map(
            as_tensors, rows.iter_batches(batch_size=size, batch_format="pyarrow", **keywords)
        )

    return {
        "Ray Data, a shuffle buffer": lambda: read(
            data.randomize_block_order(), local_shuffle_buffer_size=1 << 19
        ),
        "Ray Data, random_shuffle": lambda: read(data.random_shuffle()),
    }


def data_loader(lists: Any, size: int) -> Loaders:
    """The workers pad int32, and the GPU widens it and makes the mask."""
    values, ends = torch.tensor(lists.values.to_numpy()), lists.offsets.to_numpy()

    def pad(rows: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        starts, stops = ends[rows], ends[1:][rows]
        parts = [values[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        return pad_sequence(parts, batch_first=True), torch.from_numpy(stops - starts)

    numbers: Any = range(len(lists))
    loader = torch.utils.data.DataLoader(
        numbers,
        size,
        shuffle=True,
        num_workers=pa.cpu_count(),
        collate_fn=pad,
        pin_memory=True,
        persistent_workers=True,
    )

    def epoch() -> Iterator[Any]:
        for batch in loader:
            padded, lengths = (each.cuda(non_blocking=True) for each in batch)
            mask = torch.arange(padded.shape[1], device="cuda") < lengths[:, None]
            yield {"tokens": (padded.long(), mask)}

    return {"DataLoader, pad_sequence": epoch}
