"""Datasets, iterables of batches, and what is no table at all."""

import gc
import weakref

import colxchg
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from samples import on_each_device

TABLE = pa.table({"n": [1, 2, 3], "v": [[4.0, 5], [6, 7], [8, 9]], "text": list("abc")})
EXPECTED = [[4, 5, 1], [6, 7, 2], [8, 9, 3]]


def hugging_face(path):
    return pytest.importorskip("datasets").Dataset(pq.read_table(path))


SOURCES = {
    "dataset": ds.dataset,
    "scanner": lambda path: ds.dataset(path).scanner(),
    "iter_batches": lambda path: pq.ParquetFile(path).iter_batches(2),
    "list": lambda path: pq.read_table(path).to_batches(),
    "tuple": lambda path: tuple(pq.read_table(path).to_batches()),
    "generator of tables": lambda path: (pq.read_table(path)[i : i + 2] for i in (3, 0, 2)),
    "mapping": lambda path: dict(zip(TABLE.column_names, pq.read_table(path).columns, strict=True)),
    "frames": lambda path: (batch.to_pandas() for batch in pq.read_table(path).to_batches()),
    "pandas": lambda path: pytest.importorskip("pandas").read_parquet(path),
    "scan_parquet": lambda path: pytest.importorskip("polars").scan_parquet(path),
    "duckdb": lambda path: pytest.importorskip("duckdb").read_parquet(str(path)),
    "Hugging Face": hugging_face,
    "Hugging Face, streamed": lambda path: hugging_face(path).to_iterable_dataset(),
}


@pytest.fixture
def path(tmp_path):
    pq.write_table(TABLE, tmp_path / "table.parquet", row_group_size=2)
    return tmp_path / "table.parquet"


@on_each_device
@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_call_takes_every_source(path, make, device):
    assert list(colxchg.to_matrix(make(path), columns=["v", 0], device=device)) == EXPECTED
    assert colxchg.to_matrix_mask(make(path), columns=[True, True, False]).shape == (3, 3)
    assert list(colxchg.from_arrow(make(path), device=device)) == TABLE.to_pylist()
    for prefetch in (0, 2):
        batches = colxchg.Stream(make(path), device=device, prefetch=prefetch)
        assert [row for batch in batches for row in batch] == TABLE.to_pylist()
    assert colxchg.categories(make(path)) == {}
    with pytest.raises(KeyError, match="absent"):
        colxchg.to_matrix(make(path), columns=["absent"])


def test_a_dataset_reads_only_the_chosen_columns(path):
    # Reading the text as this type would fail.
    schema = TABLE.schema.set(2, pa.field("text", pa.int64()))
    data = ds.dataset(path, schema)
    assert list(colxchg.to_matrix(data, columns=["v", "n"], fill={"text": 0})) == EXPECTED
    assert list(colxchg.to_matrix(data.filter(ds.field("n") > 2), columns="n")) == [[3]]
    with pytest.raises(RuntimeError, match="parse"):
        colxchg.from_arrow(data)


def test_a_mapping_converts_only_the_chosen_columns():
    assert list(colxchg.to_matrix({"a": np.ones(1), "junk": object()}, columns="a")) == [[1]]


def test_hugging_face_s_view_of_its_table_is_followed(path):
    data = hugging_face(path).select([2, 0]).with_format("torch", columns=["n", "v"])
    assert list(colxchg.to_matrix(data)) == [[3, 8, 9], [1, 4, 5]]
    assert list(colxchg.Stream(data).collect()["n"]) == [3, 1]
    assert list(colxchg.to_padded(data["v"])[0]) == [[8, 9], [4, 5]]
    assert colxchg.Stream(data.select([])).collect().child_names == ["n", "v"]
    with pytest.raises(TypeError, match="transform.* map"):
        colxchg.to_matrix(data.with_transform(lambda batch: batch))
    with pytest.raises(TypeError, match="choose a split"):
        colxchg.to_matrix(pytest.importorskip("datasets").DatasetDict(train=data))


def test_an_iterable_is_read_lazily_and_holds_no_earlier_batch():
    alive = weakref.WeakValueDictionary()

    def batches():
        for index in range(9):
            alive[index] = values = np.full(2, index)
            yield {"n": values}

    stream = colxchg.Stream(batches())
    assert list(alive) == [0]
    assert [next(stream)["n"][0] for _ in range(4)] == [0, 1, 2, 3]
    gc.collect()
    assert list(alive) == [3]


def test_a_failing_iterable_keeps_its_earlier_batches():
    def batches(last):
        yield TABLE
        yield last()

    failures = [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: TABLE.select([0]), "one schema")]
    for last, words in failures:
        stream = colxchg.Stream(batches(last))
        with pytest.raises(RuntimeError, match=words):
            stream.collect()
        assert len(next(stream)) == 3
        with pytest.raises(RuntimeError, match=words):
            next(stream)


def test_what_cannot_be_taken_names_its_remedy(path):
    for source, error, words in [
        (path, TypeError, "pyarrow.dataset"),
        (str(path), TypeError, "pyarrow.dataset"),
        (pq.ParquetFile(path), TypeError, r"iter_batches\(\)"),
        ([[1, 2]], TypeError, "numpy.array"),
        ({"a": [1, 2]}, TypeError, "pyarrow.array"),
        (TABLE.columns, TypeError, "columns in a mapping"),
        (iter([]), ValueError, "no batch"),
    ]:
        with pytest.raises(error, match=words):
            colxchg.to_matrix(source)


@pytest.mark.parametrize("method", ["array", "device_array", "stream", "device_stream"])
def test_a_request_for_other_fields_is_refused(method):
    column, name = colxchg.from_arrow(TABLE), f"__arrow_c_{method}__"
    sources = [column, colxchg.Stream(column)] if "stream" in method else [column]
    for source in sources:
        for other in (TABLE.schema.remove(0), pa.int8()):
            with pytest.raises(
                ValueError, match=r"requested_schema has \d fields, and the data has 3"
            ):
                getattr(source, name)(other.__arrow_c_schema__())
        alike = TABLE.schema.set(0, pa.field("n", pa.int8())).__arrow_c_schema__()
        assert list(colxchg.from_arrow(getattr(source, name)(alike))) == TABLE.to_pylist()
    with pytest.raises(ValueError, match="3 fields, and the data has 1"):
        getattr(column["n"], name)(TABLE.schema.__arrow_c_schema__())
    assert getattr(column["n"], name)(pa.string().__arrow_c_schema__())


@pytest.mark.parametrize("base", [dict, pd.DataFrame, object])
def test_a_class_s_own_export_comes_before_its_name_and_bases(base):
    def export(_, requested_schema=None):
        return pa.table({"z": [9]}).__arrow_c_stream__()

    own = type("Dataset", (base,), {"__module__": "datasets", "__arrow_c_stream__": export})
    assert list(colxchg.from_arrow(own())["z"]) == [9]
    assert list(colxchg.to_matrix(own(), columns=["z"])) == [[9]]


def test_parts_of_datasets_and_files_are_tables(tmp_path):
    table = pa.table({"a": [1, 2]})
    with pa.ipc.new_file(tmp_path / "a", table.schema) as writer:
        writer.write(table)
    fragment = next(ds.dataset(tmp_path / "a", format="ipc").get_fragments())
    for source in (fragment, pa.ipc.open_file(tmp_path / "a")):
        assert list(colxchg.to_matrix(source)) == [[1], [2]]
    assert list(colxchg.to_matrix(pytest.importorskip("datasets").Dataset(table).data)) == [
        [1],
        [2],
    ]


def test_an_exit_inside_an_iterable_is_an_exit():
    def batches():
        yield pa.record_batch({"a": [1]})
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        colxchg.from_arrow(batches())
