"""Seeded random nested types, with offsets at every level."""

import random

import native
import pyarrow as pa
import pytest
from random_arrays import draw_array, draw_type

SEEDS, ROUNDS = range(5), 60


def drawn(seed):
    draw = random.Random(seed)
    for _ in range(ROUNDS):
        yield draw, draw_type(draw)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slice_survives_deep_copies(seed, route):
    for draw, kind in drawn(seed):
        array = draw_array(draw, kind, draw.randrange(30))
        array.validate(full=True)
        column = native.from_pyarrow(array)
        for device in route:
            start = draw.randint(0, len(array) // 4)
            array = array.slice(start, len(array) - start - draw.randint(0, len(array) // 4))
            column = column.slice(start, len(array)).move(device, copy=native.ALWAYS)
            column.validate()
        result = column.to_pyarrow(flags=draw.choice([0, native.COUNT_NULLS]))
        result.validate(full=True)
        assert result.type.equals(kind, check_metadata=True)
        assert result.to_pylist() == array.to_pylist(), kind


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_an_export_is_adapted_where_it_lies(seed, route):
    for draw, kind in drawn(seed):
        array = draw_array(draw, kind, 20)
        column = native.from_pyarrow(array).move(route[0]).slice(3, 15)
        schema, exported = native.Schema(), native.DeviceArray()
        options = native.options(flags=native.COUNT_NULLS | native.PUSH_OFFSETS)
        pointers = native.c.byref(schema), native.c.byref(exported)
        native.call("to_arrow_device", column, options, *pointers)
        result = native.Column("from_arrow_device", *pointers, None).to_pyarrow()
        schema.release(native.c.addressof(schema))
        assert result.to_pylist() == array.to_pylist()[3:18], kind


@pytest.mark.parametrize("seed", SEEDS)
def test_chunks_join(seed, route):
    for draw, kind in drawn(seed):
        chunks = [draw_array(draw, kind, draw.choice([0, 1, 2, 13])) for _ in range(5)]
        column = native.from_chunks([native.from_pyarrow(chunk) for chunk in chunks])
        joined = column.move(draw.choice(route)).join(draw.choice(route))
        joined.validate()
        result = joined.to_pyarrow()
        result.validate(full=True)
        assert result.to_pylist() == [row for chunk in chunks for row in chunk.to_pylist()], kind


@pytest.mark.parametrize("seed", SEEDS)
def test_validity_and_children_agree_with_the_rows(seed, route):
    for draw, kind in drawn(seed):
        array = draw_array(draw, kind, 20)
        column = native.from_pyarrow(array).move(route[0]).slice(3, 15)
        rows = array.to_pylist()[3:18]
        validity = native.Column("column_part", column, native.VALIDITY, None)
        assert validity.to_pyarrow().to_pylist() == [row is not None for row in rows], kind
        if (
            pa.types.is_struct(kind)
            and kind[0].type.num_buffers > 1
            and not kind[0].type.num_fields
        ):
            child = native.Column("column_child", column, native.c.c_int64(0), None)
            assert child.to_pyarrow().to_pylist() == [row and row["f0"] for row in rows], kind


def test_buffers_larger_than_a_staging_window_survive(route):
    rows = 150_001
    texts = pa.array([None if i % 11 == 0 else "x" * (i % 29) for i in range(rows)])
    flags = pa.array([i % 3 == 0 for i in range(rows)])
    batch = pa.record_batch({"text": texts, "view": texts.cast(pa.string_view()), "flag": flags})
    column = native.from_pyarrow(batch)
    for device in route:
        batch = batch.slice(3)
        column = column.slice(3, batch.num_rows).move(device, copy=native.ALWAYS)
    column.validate()
    assert column.to_pyarrow(pa.RecordBatch).equals(batch)


def test_map_field_metadata_and_dictionary_order_survive(route):
    key = pa.field("key", pa.int8(), nullable=False, metadata={"a": "1"})
    kind = pa.map_(key, pa.field("value", pa.string(), metadata={"b": "2"}), keys_sorted=True)
    ordered = pa.DictionaryArray.from_arrays([1], ["z", "a"], ordered=True)
    plain = pa.array([[(1, "x")]], kind)
    described = pa.Array.from_buffers(kind, 1, plain.buffers()[:2], children=[plain.values])
    batch = pa.record_batch({"map": described, "ordered": ordered})
    column = native.from_pyarrow(batch).move(route[0], copy=native.ALWAYS)
    result = column.to_pyarrow(pa.RecordBatch)
    assert result.equals(batch)
    assert column.describe() == native.describe(batch.schema)
    (entries,) = column.describe()[-1][0][-1]
    assert [field[2][-1:] for field in entries[-1]] == [b"1", b"2"]
    assert result["map"].type.keys_sorted
    assert result["ordered"].type.ordered
