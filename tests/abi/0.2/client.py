"""A program written for release 0.2, and the files that it stored. Never change it.

`store` wrote those files, and `main` reads them.
"""

import itertools
import json
import math
import pickle
import tempfile
from pathlib import Path

import colxchg
import numpy as np
import pyarrow as pa
from colxchg import Batches, Encoder, Jagged, Matrix, Padded, Tensor
from pyarrow import parquet

HERE = Path(__file__).parent
TABLE = pa.table(
    {
        "w": ["b", "a string that is longer than a view or a slot holds", None, "é"],
        "n": [-5, 7, 7, 2**40],
        "t": pa.array([0, 2000, 4000, 6000], pa.timestamp("ms")),
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(24.0).reshape(4, 2, 3)),
        "l": [["x"], [], ["y", "x", "y"], ["x"]],
    }
)
OUTPUTS = {
    "m": Matrix(["w", "n", "t"], categories={"n": None}, normalize=True, time_unit="s", fill=-1),
    "image": Tensor("image", "float16", axes=(1, 0), offset=[[1], [2], [3]], scale=0.5),
    "padded": Padded("l", "int32", max_width=2, truncate=True, side="left", unknown=9),
    "jagged": Jagged(["l"], categories={"l": ["y"]}, unknown=-1, first_code=5),
}
NUMBERED = pa.table({"id": range(300)})
IDS = Encoder({"id": Tensor("id")}, NUMBERED)


def plain(result):
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    return np.asarray(result.to("cpu")).tolist()


def expect(kind, call):
    try:
        call()
    except kind:
        return
    raise AssertionError(f"there was no {kind.__name__}")


def build_and_take():
    text = colxchg.from_jagged(np.frombuffer(b"AdaGrace", np.uint8), [0, 3, 8], type="string")
    scores = colxchg.from_jagged(np.array([1.5, 2.5]), lengths=[2, 0], mask=[True, False])
    city = colxchg.from_codes(np.array([1, -1], np.int8), ["Oslo", "Lima"], ordered=True)
    age = colxchg.from_dlpack(np.array([36, 85])).with_validity([False, True])
    people = colxchg.from_children({"name": text, "scores": scores, "city": city, "age": age})
    assert pa.table(people.take([-1, 0])).to_pylist() == [
        {"name": "Grace", "scores": None, "city": None, "age": 85},
        {"name": "Ada", "scores": [1.5, 2.5], "city": "Lima", "age": None},
    ]
    assert list(people[np.array([False, True])][["age"]]) == [{"age": 85}]
    assert list(people.select(["name"])[::-1]["name"]) == ["Grace", "Ada"]
    expect(IndexError, lambda: people.take([2]))
    expect(KeyError, lambda: people.select(["height"]))


def cast_and_pad():
    pixels, out = np.array([[10, 20], [30, 40]], np.uint8), np.zeros((2, 2), np.float32)
    colxchg.copy(out, pixels.T, cast=True, offset=[10, 20], scale=0.5)
    assert out.tolist() == [[0, 5], [5, 10]]
    large = colxchg.from_dlpack(np.array([[1.5, 300]]))
    expect(BufferError, lambda: large.to_tensor(dtype="int8"))
    assert list(large.to_tensor(dtype="int8", allow=("range", "fraction"))) == [[1, 127]]
    assert pa.table(colxchg.from_matrix(pixels, dtype="int16")).schema.types == [pa.int16()] * 2
    nan = pa.table({"x": [1, math.nan]})
    assert list(colxchg.to_matrix(nan, fill=7, nan_is_null=True)) == [[1], [7]]

    lists = pa.array([[1, 2, 3], [4]])
    padded = colxchg.to_padded(lists, dtype="float32", mask_dtype="int8", multiple_of=4)
    assert plain(padded) == ([[1, 2, 3, 0], [4, 0, 0, 0]], [[1, 1, 1, 0], [1, 0, 0, 0]])
    assert [each.type for each in padded] == ["float32", "int8"]
    assert list(colxchg.from_padded(padded[0], lengths=[2, 1])) == [[1, 2], [4]]
    fields, offsets = colxchg.to_jagged(pa.array([[{"a": 1}], [{"a": 2}]]), dtype={"a": "int8"})
    assert (fields["a"].type, list(fields["a"]), list(offsets)) == ("int8", [1, 2], [0, 1, 2])


def check_encoder(encoder, device):
    times = np.float32(np.array([-3, -1, 1, 3]) / math.sqrt(5)).tolist()
    images = (np.arange(24.0).reshape(4, 2, 3).transpose(0, 2, 1) - [[1], [2], [3]]) / 2
    assert {key: plain(each) for key, each in encoder(TABLE, device=device).items()} == {
        "m": np.column_stack([[1, 0, -1, 2], [0, 1, 1, 2], times]).tolist(),
        "image": images.tolist(),
        "padded": ([[0, 0], [0, 0], [1, 0], [0, 0]], [[0, 1], [0, 0], [1, 1], [0, 1]]),
        "jagged": ([-1, 5, -1, 5, -1], [0, 1, 1, 4, 5]),
    }
    assert (encoder.columns, encoder.cell_names("m")) == (TABLE.column_names, ["w", "n", "t"])
    assert list(encoder.categories["l"]) == ["x", "y"]
    assert list(encoder.categories_of("jagged")["l"]) == ["y"]


def read_encoders(device):
    check_encoder(Encoder(OUTPUTS, TABLE), device)
    check_encoder(Encoder.from_bytes((HERE / "encoder.bin").read_bytes()), device)
    check_encoder(pickle.loads((HERE / "encoder.pickle").read_bytes()), device)


def ids(batches, count=None):
    return [plain(batch["id"]) for batch in itertools.islice(batches, count)]


def each_order(folder, device):
    """One Batches for each way in which an epoch is ordered."""
    start = 0
    for number, groups in enumerate([[90, 0, 7], [60, 43], [100]]):
        with parquet.ParquetWriter(Path(folder, f"{number}.parquet"), NUMBERED.schema) as file:
            for size in groups:
                file.write_table(NUMBERED[start : start + size])
                start += size
    ranks = {"rank": 1, "world_size": 3}
    for name, source, keywords in (
        ("resident", NUMBERED, {"seed": 2**63 + 5}),
        ("resident ranks", folder, ranks | {"drop_last": True}),
        ("table windows", NUMBERED, {"memory": 3000, "seed": 1}),
        ("file windows", folder, ranks | {"memory": 1500}),
        ("unknown length", NUMBERED.to_reader, {"memory": 3000, "drop_last": True}),
    ):
        yield name, Batches(source, IDS, 16, shuffle=True, device=device, **keywords)


def resume_states(device):
    saved = json.loads((HERE / "states.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        for name, batches in each_order(folder, device):
            batches.load_state_dict(saved[name]["state"])
            assert [ids(batches), ids(batches, 2)] == saved[name]["batches"], name


def read_other_pickles():
    outputs, named, batches = pickle.loads((HERE / "others.pickle").read_bytes())
    check_encoder(Encoder(outputs, TABLE), "cpu")
    assert np.asarray(named).shape == (2,) and list(named) == [[0, 1], [2, 3]]
    assert (len(batches), batches.state_dict()["batch"]) == (3, 1)
    assert [batch["id"].tolist() for batch in batches] == [[4, 5, 6, 7], [8, 9]]


def store():
    encoder = Encoder(OUTPUTS, TABLE)
    (HERE / "encoder.bin").write_bytes(encoder.to_bytes())
    (HERE / "encoder.pickle").write_bytes(pickle.dumps(encoder))

    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for name, batches in each_order(folder, "cpu"):
            batches.set_epoch(3)
            epoch = iter(batches)
            ids(epoch, 3)
            saved = {"state": batches.state_dict(), "batches": [ids(epoch), ids(batches, 2)]}
            lines.append(f'"{name}":{json.dumps(saved, separators=(",", ":"))}')
    (HERE / "states.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    named = colxchg.from_dlpack(np.arange(4).reshape(2, 2)).with_options(consumer="pandas")
    batches = Batches(NUMBERED[:10], IDS, 4, format="numpy")
    batches.load_state_dict(batches.state_dict() | {"batch": 1})
    (HERE / "others.pickle").write_bytes(pickle.dumps((OUTPUTS, named, batches)))


def main():
    build_and_take()
    cast_and_pad()
    read_encoders("cpu")
    resume_states("cpu")
    read_other_pickles()


if __name__ == "__main__":
    main()
