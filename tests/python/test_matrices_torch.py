"""Matrices and jagged values as PyTorch takes them, and the example that scores a Parquet file."""

import runpy
from pathlib import Path

import colxchg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import on_each_device

torch = pytest.importorskip("torch")


def test_the_example_adds_a_prediction_column(tmp_path, monkeypatch):
    kinds = pa.array(["x", "y", "x"]).dictionary_encode()
    table = pa.table({"n": [1, None, 3], "flag": [True, False, True], "kind": kinds})
    pq.write_table(table, tmp_path / "in")
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "in"), str(tmp_path / "out")])
    example = Path(__file__).parents[2] / "docs" / "examples" / "parquet_to_model.py"
    model = runpy.run_path(str(example))["model"].cpu()
    expected = model(torch.tensor([[1.0, 1, 0], [0, 0, 1], [3, 1, 0]]))[:, 0].tolist()
    assert pq.read_table(tmp_path / "out")["score"].to_pylist() == pytest.approx(expected, abs=1e-5)


@on_each_device
def test_a_bfloat16_window_of_a_tensor_is_written(device):
    values = torch.randn(2, 3000) * 1e20
    out = torch.zeros(3000, 4, dtype=torch.bfloat16, device=device)
    table = {"a": values[0].to(device), "b": values[1].to(device)}
    colxchg.to_matrix(table, torch.bfloat16, out=out[:, 1:3])
    assert torch.equal(out.cpu(), torch.nn.functional.pad(values.T.bfloat16(), (1, 1)))


@on_each_device
def test_jagged_values_feed_an_embedding_bag(device):
    lists = pa.array([[9], [1, 2], [], [3]])[1:]
    ids, offsets = map(torch.from_dlpack, colxchg.to_jagged(lists, device=device))
    weights = torch.arange(4.0, device=device)[:, None]
    bags = torch.nn.functional.embedding_bag(
        ids, weights, offsets, mode="sum", include_last_offset=True
    )
    assert bags[:, 0].tolist() == [3, 0, 3]
