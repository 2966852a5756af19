"""Batches from files and from other libraries' tables and queries."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from batch_samples import DENSE, IDS, RAGGED, epoch, flat, numbered, write_files
from colxchg import Batches, Encoder, Matrix, Tensor
from pyarrow import csv, feather, fs, parquet
from samples import import_cudf, needs_gpu

need = pytest.importorskip
TABLE = numbered(200)


def shuffled(source, encoder=RAGGED, **keywords):
    return epoch(Batches(source, encoder, 16, shuffle=True, **keywords))


def test_every_way_to_name_files_gives_the_order_of_their_table(tmp_path):
    folder = write_files(tmp_path / "folder", TABLE, [[70, 0, 30], [], [100]])
    files = sorted(folder.iterdir())
    parquet.write_table(TABLE, tmp_path / "one.pq")
    feather.write_feather(TABLE, tmp_path / "one.feather", compression="zstd", chunksize=30)
    ones = tmp_path / "one.pq", str(tmp_path / "one.feather")
    for source in folder, str(folder), files, tuple(map(str, files)), ds.dataset(folder), *ones:
        assert shuffled(source) == shuffled(source, None) == shuffled(TABLE)
        assert Encoder({"w": Tensor("word")}, source).categories["word"][0] == "ant"


def test_tables_of_every_library_give_one_order():
    frame = need("polars").from_arrow(TABLE)
    mapping = {name: TABLE[name] for name in TABLE.column_names}
    for source in frame, TABLE.to_pandas(), mapping, TABLE.to_batches(30), ds.dataset(TABLE):
        assert shuffled(source) == shuffled(TABLE)


@needs_gpu
@pytest.mark.parametrize("memory", [None, 6000])
def test_a_cudf_frame_stays_on_its_gpu(memory):
    frame = import_cudf().DataFrame.from_arrow(numbered(230))[:200]
    assert shuffled(frame, memory=memory) == shuffled(TABLE, memory=memory)
    assert next(iter(Batches(frame, IDS, 8, memory=memory)))["id"].device == "cuda:0"


def test_queries_run_again_for_each_epoch(tmp_path):
    duckdb, polars = need("duckdb"), need("polars")
    parquet.write_table(TABLE, path := tmp_path / "rows.parquet")
    query = f"select * from '{path}' where id < 150"
    for source in (
        lambda: duckdb.connect().sql(query),
        duckdb.connect().sql(query),
        lambda: polars.scan_parquet(path).head(150),
        polars.scan_parquet(path).head(150),
        ds.dataset(path).filter(ds.field("id") < 150),
        ds.dataset(path).scanner(filter=ds.field("id") < 150),
        lambda: (TABLE[start : start + 50].to_pandas() for start in (0, 50, 100)),
    ):
        for encoder in RAGGED, None:
            batches = Batches(source, encoder, 16, shuffle=True, memory=6000)
            for _ in range(2):
                assert sorted(flat(epoch(batches))) == list(range(150))


def test_a_hugging_face_dataset_keeps_its_filter_and_its_order():
    data = need("datasets").Dataset(numbered(20_000))
    chosen = data.select(range(19_999, 0, -2))
    assert flat(epoch(Batches(chosen, IDS, 1000))) == list(range(19_999, 0, -2))
    for source in data, data.with_format("torch"), data.to_iterable_dataset():
        batches = Batches(source, DENSE, 1000, shuffle=True, memory=500_000)
        assert sorted(flat(epoch(batches))) == list(range(20_000))
    assert len(Batches(data.select([]), DENSE, 8)) == 0
    with pytest.raises(TypeError, match="choose a split"):
        Batches(need("datasets").DatasetDict(train=data), IDS, 8)


@pytest.mark.parametrize("kind", ["parquet", "ipc", "csv"])
def test_partitions_become_columns(tmp_path, kind):
    table = TABLE.drop_columns("tokens")
    names = "{i}.arrow" if kind == "ipc" else None
    keywords = {"partitioning": ["word"], "partitioning_flavor": "hive", "basename_template": names}
    ds.write_dataset(table, tmp_path, format=kind, **keywords)
    source = tmp_path
    if kind == "csv":
        source = ds.dataset(tmp_path, table.schema, kind, partitioning="hive")
    assert sorted(flat(shuffled(source, DENSE, memory=3000))) == list(range(200))
    words = Batches(source, Encoder({"w": Tensor("word")}, table), 200, format="numpy")
    assert np.bincount(next(iter(words))["w"]).tolist() == [50] * 4


def test_a_stored_column_wins_over_a_folders_name(tmp_path, monkeypatch):
    need("polars").DataFrame({"id": [1, 2], "k": [5, 6]}).write_parquet(
        tmp_path / "a=1", partition_by="k"
    )
    (tmp_path / "id=3").mkdir()
    parquet.write_table(pa.table({"id": [1, 2], "k": [5, 6]}), path := tmp_path / "id=3/x.parquet")
    monkeypatch.chdir(tmp_path)
    loaders = [Batches(source, None, 9) for source in ("a=1", path, [path], "id=3")]
    monkeypatch.chdir("/")
    for batches in loaders:
        assert list(next(iter(batches))) == [{"id": 1, "k": 5}, {"id": 2, "k": 6}]


def test_the_categories_of_many_files_may_outgrow_their_indices(tmp_path):
    words = [f"w{n}" for n in range(300)]
    for start in 0, 100, 200:
        frame = need("pandas").DataFrame({"w": words[start : start + 100]}, dtype="category")
        frame.to_parquet(tmp_path / f"{start:03}.parquet")
    assert flat(batch["w"] for batch in Batches(tmp_path, None, 32)) == words


def test_the_batches_of_an_arrow_file_share_its_dictionary(tmp_path):
    words = pa.array([f"word {n}" for n in range(50_000)]).dictionary_encode()
    feather.write_feather(pa.table({"w": words}), tmp_path / "w.feather", chunksize=1000)
    before = pa.total_allocated_bytes()
    batches = Batches(tmp_path, None, 1000)
    assert len(list(batches)) == 50
    assert pa.total_allocated_bytes() - before < 4 * words.nbytes


def test_files_of_different_writers_are_read_in_one_type(tmp_path):
    day = datetime.datetime(1970, 1, 2)
    files = [
        {
            "n": pa.nulls(1),
            "w": pa.array(["b"]).dictionary_encode(),
            "t": pa.array([day], "timestamp[ms]"),
            "x": [1],
        },
        {
            "t": pa.array([day], "timestamp[ns]"),
            "n": pa.array([3], "int8"),
            "w": ["a"],
            "x": ["one"],
        },
        {"n": [2**20], "w": pa.array(["c"], "large_string"), "t": [day]},
    ]
    for number, columns in enumerate(files):
        parquet.write_table(pa.table(columns), tmp_path / f"{number}.parquet")
    encoder = Encoder({"m": Matrix(["n", "w", "t"], fill=-1, time_unit="h")}, tmp_path)
    batch = next(iter(Batches(tmp_path, encoder, 3, format="numpy")))
    assert batch["m"].tolist() == [[-1, 1, 24], [3, 0, 24], [2**20, 2, 24]]
    with pytest.raises(TypeError, match=r'"x" is int64 in .*0.parquet, and string in .*1.parquet'):
        Encoder({"x": Tensor("x")}, [tmp_path / "0.parquet", tmp_path / "1.parquet"])


def test_the_strings_of_pandas_and_of_polars_are_one_type(tmp_path):
    polars = need("polars")
    need("pandas").DataFrame({"w": ["b", "a"]}).to_feather(tmp_path / "0.arrow")
    polars.DataFrame({"w": ["c"]}).write_ipc(tmp_path / "1.arrow")
    batches = Batches(tmp_path, Encoder({"w": Tensor("w")}, tmp_path), 2)
    assert flat(batch["w"] for batch in batches) == [1, 0, 2]
    # PyArrow cannot decode a dictionary of views.
    polars.DataFrame({"w": ["c"]}, {"w": polars.Categorical}).write_ipc(tmp_path / "2.arrow")
    with pytest.raises(TypeError, match=r"dictionary.* in .*2.arrow; write it in one type"):
        Batches(tmp_path, None, 2)


@pytest.mark.parametrize("name", ["0.parquet", "0.arrow"])
def test_a_file_of_no_rows_may_have_any_columns(tmp_path, name):
    write = parquet.write_table if name.endswith("parquet") else feather.write_feather
    tables = pa.table({}), pa.table({"x": [1, 2]}), pa.table({"x": ["a"], "y": [1]})[:0]
    for number, table in enumerate(tables):
        write(table, tmp_path / f"{number}{name}")
    assert flat(batch["x"] for batch in Batches(tmp_path, None, 3)) == [1, 2]


def test_a_file_of_no_rows_does_not_decide_the_keys_of_folders(tmp_path):
    table = pa.table({"x": [1, 2], "year": [2020, 2021]})
    parquet.write_to_dataset(table, tmp_path / "keys", ["year"])
    parquet.write_table(table[:0], tmp_path / "keys" / "part-0.parquet")
    assert flat(batch["year"] for batch in Batches(tmp_path / "keys", None, 2)) == [2020, 2021]
    for code, part in ("00501", pa.table({})), ("02134", pa.table({"zip": ["02134"]})):
        (tmp_path / "stored" / f"zip={code}").mkdir(parents=True)
        parquet.write_table(part, tmp_path / "stored" / f"zip={code}" / "0.parquet")
    assert flat(batch["zip"] for batch in Batches(tmp_path / "stored", None, 2)) == ["02134"]


def test_the_folder_of_an_empty_file_still_gives_its_key_a_type(tmp_path):
    for code, part in ("01", pa.table({"x": [1]})), ("A1", pa.table({})):
        (tmp_path / f"y={code}").mkdir()
        parquet.write_table(part, tmp_path / f"y={code}" / "0.parquet")
    assert flat(batch["y"] for batch in Batches(tmp_path, None, 2)) == ["01"]


@pytest.mark.parametrize("storing", ["001", "002"])
def test_a_key_that_only_some_files_store_is_refused(tmp_path, storing):
    for code in "001", "002":
        (tmp_path / f"z={code}").mkdir()
        part = pa.table({"x": [1], **({"z": [code]} if code == storing else {})})
        parquet.write_table(part, tmp_path / f"z={code}" / "0.parquet")
    with pytest.raises(KeyError, match=f'has no column "z", which .*z={storing}'):
        Batches(tmp_path, None, 2)


def test_files_that_are_all_empty_give_an_empty_epoch(tmp_path):
    table = pa.table({"x": [1.0]})
    for number, part in enumerate([pa.table({}), table[:0]]):
        parquet.write_table(part, tmp_path / f"{number}.parquet")
    assert not list(Batches(tmp_path, Encoder({"m": Matrix(["x"], fill=-1)}, table), 2))


def test_required_fields_of_structs_are_widened(tmp_path):
    for bits in 32, 64:
        kind = pa.struct([pa.field("a", f"int{bits}", nullable=False)])
        parquet.write_table(pa.table({"s": pa.array([(bits,)], kind)}), tmp_path / f"{bits}.pq")
    assert flat(batch["s"] for batch in Batches(tmp_path, None, 2)) == [{"a": 32}, {"a": 64}]


def test_a_file_that_lacks_a_column_is_named(tmp_path):
    first = pa.table({"id": [1], "mass": [2.0]})
    parquet.write_table(first, tmp_path / "0.parquet")
    parquet.write_table(pa.table({"id": [3], "Mass": [4.0]}), tmp_path / "1.parquet")
    encoder = Encoder({"m": Matrix(fill=0)}, first)
    for call in (
        lambda: Encoder({"m": Matrix(["mass"], fill=0, normalize=True)}, tmp_path),
        lambda: Batches(tmp_path, encoder, 2),
        lambda: Batches(tmp_path, None, 2),
    ):
        with pytest.raises(KeyError, match=r'[01].parquet has no column "[Mm]ass", which .*[01]'):
            call()
    assert flat(epoch(Batches(tmp_path, IDS, 2))) == [1, 3]
    (batch,) = Batches(ds.dataset(tmp_path, first.schema), encoder, 2)
    assert list(batch["m"]) == [[1, 2], [3, 0]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", [None, "row"])
def test_an_index_that_pandas_stored_in_only_some_files_is_left_out(tmp_path, order, name):
    frame = need("pandas").DataFrame({"x": [1, None, 2, 3]}).rename_axis(name)
    for number, part in enumerate([frame[:1], frame.dropna().iloc[[0, 2, 1]]][::order]):
        part.to_parquet(tmp_path / f"{number}.parquet")
    encoder = Encoder({"m": Matrix()}, tmp_path)
    (batch,) = Batches(tmp_path, encoder, 4)
    assert sorted(batch["m"]) == [[1], [1], [2], [3]]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_column_that_is_another_files_index_is_not_left_out(tmp_path, order):
    frame = need("pandas").DataFrame({"x": [1, 2, 3], "id": [7, 5, 9]})
    frame.set_index("id").to_parquet(tmp_path / f"{order[0]}.parquet")
    frame.to_parquet(tmp_path / f"{order[1]}.parquet")
    frame[["x"]].to_parquet(tmp_path / "c.parquet")
    with pytest.raises(
        KeyError, match=f'c.parquet has no column "id", which .*/{order[1]}.parquet'
    ):
        Batches(tmp_path, None, 2)


def test_an_index_is_left_out_after_polars_rewrote_its_file(tmp_path):
    frame, polars = need("pandas").DataFrame({"x": [1, 2, 3]}), need("polars")
    frame.iloc[[0, 2, 1]].to_parquet(tmp_path / "1.parquet")
    polars.read_parquet(tmp_path / "1.parquet").write_parquet(tmp_path / "0.parquet")
    frame.to_parquet(tmp_path / "1.parquet")
    (batch,) = Batches(tmp_path, Encoder({"m": Matrix()}, tmp_path), 6)
    assert flat(batch["m"]) == [1, 3, 2, 1, 2, 3]


@pytest.mark.parametrize("metadata", ["{", "[]", '{"index_columns": 1}'])
def test_a_missing_column_is_named_despite_malformed_pandas_metadata(tmp_path, metadata):
    table = pa.table({"x": [1], "y": [2]}, metadata={"pandas": metadata})
    parquet.write_table(table, tmp_path / "0.parquet")
    parquet.write_table(table.select(["x"]), tmp_path / "1.parquet")
    with pytest.raises(KeyError, match=r'1.parquet has no column "y"'):
        Encoder({"m": Matrix()}, tmp_path)


def damage(path, groups, columns):
    """Overwrites the pages of some column chunks."""
    metadata = parquet.read_metadata(path)
    with path.open("r+b") as file:
        for group in groups:
            for column in map(metadata.row_group(group).column, columns):
                file.seek(column.dictionary_page_offset or column.data_page_offset)
                file.write(b"\xff" * column.total_compressed_size)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_rank_reads_only_its_row_groups_and_the_encoders_columns(tmp_path, shuffle):
    path = write_files(tmp_path, TABLE, [[20] * 10]) / "000.parquet"

    def rank(number):
        return epoch(
            Batches(path, IDS, 10, shuffle=shuffle, rank=number, world_size=2, memory=1000)
        )

    expected = rank(0)
    others = set(range(10)) - {n // 20 for n in flat(expected)}
    assert len(others) == 5
    damage(path, others, [0])
    damage(path, range(10), [1, 2, 3])
    assert rank(0) == expected
    with pytest.raises(RuntimeError, match=r"000\.parquet, row group \d: \w+Error"):
        rank(1)


def test_files_that_fit_are_read_once(tmp_path):
    folder = write_files(tmp_path, TABLE, [[200]])
    batches = Batches(ds.dataset(folder, filesystem=fs.LocalFileSystem()), RAGGED, 16, shuffle=True)
    epoch(batches)
    (folder / "000.parquet").unlink()
    assert sorted(flat(epoch(batches))) == list(range(200))


def test_paths_that_hold_no_such_table_are_refused(tmp_path):
    for path in tmp_path, tmp_path / "missing.parquet":
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            Batches(path, IDS, 8)
    csv.write_csv(TABLE.select(["id"]), tmp_path / "rows.csv")
    with pytest.raises(TypeError, match="paths in a list"):
        Encoder({"m": Matrix()}, tmp_path.glob("*"))
    with pytest.raises(ValueError, match=r"rows\.csv.*not a parquet file"):
        Batches(tmp_path, IDS, 8)
    parquet.write_table(TABLE.select(["half", "word"]), tmp_path / "rows.parquet")
    with pytest.raises(KeyError, match=r'no column "id".*"half", "word"'):
        Batches(tmp_path / "rows.parquet", IDS, 8)
