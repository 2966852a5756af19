"""Epochs of shuffled batches as PyTorch tensors, beside other loaders and the hardware's limits."""

from __future__ import annotations

import argparse
import importlib
import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import colxchg
import loaders
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import torch
from colxchg import Batches, Encoder, Matrix, Padded, Tensor
from loaders import Loader, Loaders

SIZES = 4096, 65_536
EPOCHS = 5
# A loader is stopped so many seconds after its first batch, and taken to go on at that rate.
PATIENCE = 3.0
PLENTY = 32 << 30

# Millions of rows a second: by title, by batch size and by loader.
Rates = dict[str, dict[str, dict[str, float]]]


def rows_in(batch: Any) -> int:
    if not isinstance(batch, dict):
        return len(batch)
    return len(batch["label"] if "label" in batch else batch["tokens"][0])


def rate(loader: Loader, rows: int) -> float:
    """The median of some epochs after the first, each from its start until the GPU is done."""
    rates: list[float] = []
    end, cores = time.perf_counter() + PATIENCE, pa.cpu_count()
    while len(rates) <= EPOCHS and time.perf_counter() < end:
        start, spared = time.perf_counter(), 0.0
        for count, batch in enumerate(loader(), 1):
            if count == 1:
                first = time.perf_counter()
            elif count > 2 * cores and (taken := time.perf_counter() - first) > PATIENCE:
                spared = taken / (count - 1) * (rows / rows_in(batch) - count)
                break
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        rates.append(rows / (time.perf_counter() - start + max(spared, 0)) / 1e6)
    return median(rates[1:] or rates)


def fingerprint(batches: Any) -> int:
    """It depends on which values share a row, and not on the order of the rows."""
    total = 0
    for batch in batches:
        parts = batch["tokens"] if "tokens" in batch else batch.values()
        cells = (each.view(torch.int32) if each.is_floating_point() else each for each in parts)
        row: Any = sum(each.reshape(len(each), -1).sum(1) for each in cells)
        total += int((row * row % 1_000_003).sum())
    return total


def ours(source: Any, encoder: Encoder, size: int, expected: int, **keywords: Any) -> Loader:
    batches = Batches(source, encoder, size, shuffle=True, format="torch", **keywords)
    if fingerprint(batches) != expected:
        raise SystemExit(f"wrong rows from {batches}")
    return partial(iter, batches)


class Clicks:
    def __init__(self, rows: int, device: str) -> None:
        self.table, self.device = loaders.click_log(rows), device
        outputs = {
            "dense": Matrix(loaders.DENSE),
            "ids": Matrix(loaders.IDS, "int64"),
            "label": Tensor("label", "float32"),
        }
        self.encoder = Encoder(outputs, self.table)
        parts = (loaders.as_tensors(each, device) for each in self.table.to_batches(1 << 20))
        self.parts = list(parts)
        self.expected = fingerprint(self.parts)

    def batches(self, source: Any, size: int, **keywords: Any) -> Loader:
        return ours(source, self.encoder, size, self.expected, device=self.device, **keywords)

    def streamed(self, size: int) -> Loaders:
        return {
            "colxchg": self.batches(self.table, size),
            "only uploading the table": lambda: [colxchg.from_arrow(self.table, device="cuda")],
            **loaders.by_take(self.table, size, "cuda"),
        }

    def resident(self, size: int) -> Loaders:
        whole = {key: torch.cat([part[key] for part in self.parts]) for key in self.parts[0]}
        return {
            "colxchg": self.batches(self.table, size, memory=PLENTY),
            "colxchg, in PyTorch's pool": self.batches(
                self.table, size, memory=PLENTY, allocator="torch"
            ),
            **loaders.from_matrices(whole, size),
        }

    def files(self, folder: Path, size: int) -> Loaders:
        if not any(folder.iterdir()):
            sizes = {"max_rows_per_file": 1 << 20, "max_rows_per_group": 1 << 18}
            ds.write_dataset(
                self.table, folder, format="parquet", min_rows_per_group=1 << 18, **sizes
            )
        return {"colxchg": self.batches(folder, size), **loaders.decoders(folder)}

    def on_host(self, size: int) -> Loaders:
        return {
            "colxchg": self.batches(self.table, size, memory=self.table.nbytes),
            "colxchg, resident": self.batches(self.table, size, memory=PLENTY),
            **loaders.by_take(self.table, size, "cpu"),
            **loaders.hugging_face(self.table, size),
            **loaders.ray_data(self.table, size),
        }


def tokens(rows: int) -> Any:
    draw = np.random.default_rng(0)
    ends = np.cumsum([0, *draw.integers(1, 513, rows)])
    lists = pa.LargeListArray.from_arrays(ends, draw.integers(0, 50_000, ends[-1], np.int32))
    table = pa.table({"tokens": lists})
    encoder = Encoder({"tokens": Padded("tokens", "int64")}, table)
    sums = np.add.reduceat(lists.values.to_numpy(), ends[:-1], dtype=np.int64) + np.diff(ends)
    padded = partial(ours, table, encoder, expected=int((sums**2 % 1_000_003).sum()), device="cuda")
    return lambda size: {"colxchg": padded(size), **loaders.data_loader(lists, size)}


def contests(parts: list[str], rows: int, folder: Path) -> Iterator[tuple[str, int, Any]]:
    """A title, the rows of an epoch, and a function from the batch size to the loaders."""
    if {"streamed", "resident", "parquet"} & set(parts):
        clicks = Clicks(rows, "cuda")
    if "streamed" in parts:
        yield "Streamed from pageable memory to the GPU", rows, clicks.streamed
    if "resident" in parts:
        yield "Resident on the GPU", rows, clicks.resident
    if "parquet" in parts:
        yield "From Parquet files to the GPU", rows, partial(clicks.files, folder)
    if "tokens" in parts:
        yield "Rows of up to 512 tokens, padded, to the GPU", rows // 16, tokens(rows // 16)
    if "host" in parts:
        title = f"On the host, with {colxchg.thread_count()} cores"
        yield title, rows // 8, Clicks(rows // 8, "cpu").on_host


def main() -> None:
    parts = ["streamed", "resident", "parquet", "tokens", "host"]
    parser = argparse.ArgumentParser(description=__doc__)
    usable = parts if torch.cuda.is_available() else ["host"]
    parser.add_argument("--parts", nargs="*", default=usable, choices=parts)
    parser.add_argument("--rows", type=int, default=1 << 25, help="of the click log on the GPU")
    parser.add_argument("--json", type=Path, help="add the rates to those in this file")
    parser.add_argument("--chart", type=Path, help="draw them all here, with Matplotlib")
    arguments = parser.parse_args()
    has_earlier = arguments.json and arguments.json.exists()
    rates: Rates = json.loads(arguments.json.read_text()) if has_earlier else {}
    with tempfile.TemporaryDirectory() as folder:
        for title, rows, make in contests(arguments.parts, arguments.rows, Path(folder)):
            rates[title] = {}
            for size in SIZES:
                found = {name: rate(loader, rows) for name, loader in make(size).items()}
                rates[title][f"{size:,}"] = found
                print(f"{title}, in batches of {size:,}")
                for name, each in found.items():
                    ratio = found["colxchg"] / each
                    print(f"  {name:48} {each:9.2f} million rows/s {ratio:8.2f}x", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(rates, indent=1))
    if arguments.chart:
        importlib.import_module("chart").draw_rates(rates, arguments.chart)


if __name__ == "__main__":
    main()
