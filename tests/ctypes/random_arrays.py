"""Seeded random Arrow types, and arrays of them with nulls and an offset at every level."""

import decimal
import itertools

import pyarrow as pa

LEAVES = [
    pa.null(),
    pa.bool_(),
    pa.int8(),
    pa.uint16(),
    pa.float32(),
    pa.timestamp("us", "UTC"),
    pa.decimal128(12, 2),
    pa.binary(3),
    pa.string(),
    pa.large_binary(),
    pa.string_view(),
    pa.binary_view(),
]


def draw_type(draw, depth=3):
    if depth == 0 or draw.random() < 0.15:
        return draw.choice(LEAVES)

    def child():
        return draw_type(draw, depth - 1)

    def fields():
        return [pa.field(f"f{i}", child(), metadata={"k": "v"}) for i in range(draw.randint(1, 3))]

    def union(mode):
        children = fields()
        return pa.union(children, mode, draw.sample(range(128), len(children)))

    return draw.choice(
        [
            lambda: pa.list_(child()),
            lambda: pa.large_list(child()),
            lambda: pa.list_view(child()),
            lambda: pa.large_list_view(child()),
            lambda: pa.list_(child(), draw.randint(0, 3)),
            lambda: pa.map_(pa.int8(), child()),
            lambda: pa.struct(fields()),
            lambda: union("sparse"),
            lambda: union("dense"),
            lambda: pa.dictionary(draw.choice([pa.int16(), pa.uint32()]), not_encoded(child())),
            lambda: pa.run_end_encoded(draw.choice([pa.int32(), pa.int64()]), not_encoded(child())),
        ]
    )()


def not_encoded(kind):
    """PyArrow does not take a dictionary of a dictionary, nor runs of runs."""
    encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return pa.struct([("encoded", kind)]) if encoded else kind


def buffer(values, kind):
    return pa.array(values, kind).buffers()[1] if values else pa.py_buffer(b"")


def leaf_value(draw, kind):
    number = draw.randrange(6)
    if pa.types.is_boolean(kind):
        return number < 3
    if pa.types.is_decimal(kind):
        return decimal.Decimal(number)
    if pa.types.is_fixed_size_binary(kind):
        return bytes([number] * 3)
    if pa.types.is_primitive(kind):
        return number
    text = "é" * draw.choice([0, 1, 6, 7, 20]) + "x" * (number % 2)
    return text if kind in (pa.string(), pa.string_view()) else text.encode()


def draw_array(draw, kind, length):
    """A slice of a longer array."""
    before = draw.choice([0, 1, 3, 8, 11])
    return whole_array(draw, kind, before + length + draw.randrange(3)).slice(before, length)


def draw_leaves(draw, kind, valid):
    if pa.types.is_null(kind):
        return pa.nulls(len(valid))
    values = [leaf_value(draw, kind) if v else None for v in valid]
    # Joining two arrays gives string views two data buffers.
    half = len(values) // 2
    return pa.concat_arrays([pa.array(values[:half], kind), pa.array(values[half:], kind)])


def draw_union(draw, kind, length):
    picks = [draw.randrange(kind.num_fields) for _ in range(length)]
    buffers = [None, buffer([kind.type_codes[pick] for pick in picks], pa.int8())]
    lengths = [length] * kind.num_fields
    if kind.mode == "dense":
        lengths, offsets = [0] * kind.num_fields, []
        for pick in picks:
            lengths[pick] += draw.randint(1, 2)
            offsets.append(lengths[pick] - 1)
        buffers.append(buffer(offsets, pa.int32()))
    children = [draw_array(draw, f.type, n) for f, n in zip(kind, lengths, strict=True)]
    return pa.Array.from_buffers(kind, length, buffers, children=children)


def draw_runs(draw, kind, length):
    ends = [end for end in range(1, length + 1) if end == length or draw.random() < 0.4]
    run_ends = pa.array([0, *ends], kind.run_end_type).slice(1)
    children = [run_ends, draw_array(draw, kind.value_type, len(ends))]
    return pa.Array.from_buffers(kind, length, [None], children=children)


def whole_array(draw, kind, length):
    share = draw.choice([0, 0.3])
    valid = [draw.random() >= share for _ in range(length)]
    buffers = [buffer(valid, pa.bool_()) if share and length else None]
    if pa.types.is_dictionary(kind):
        values = draw_array(draw, kind.value_type, draw.randint(1, 5))
        codes = [draw.randrange(len(values)) if v else None for v in valid]
        return pa.DictionaryArray.from_arrays(pa.array(codes, kind.index_type), values)
    if pa.types.is_union(kind):
        return draw_union(draw, kind, length)
    if pa.types.is_run_end_encoded(kind):
        return draw_runs(draw, kind, length)
    if kind in LEAVES:
        return draw_leaves(draw, kind, valid)

    large = pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)
    offset_type = pa.int64() if large else pa.int32()
    sizes = [draw.randrange(4) for _ in range(length)]
    if pa.types.is_struct(kind):
        children = [draw_array(draw, field.type, length) for field in kind]
    elif pa.types.is_fixed_size_list(kind):
        children = [draw_array(draw, kind.value_type, length * kind.list_size)]
    elif pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        starts = [draw.randrange(length + 1) for _ in range(length)]
        buffers += [buffer(starts, offset_type), buffer(sizes, offset_type)]
        children = [draw_array(draw, kind.value_type, length + 3)]
    else:
        offsets = list(itertools.accumulate(sizes, initial=draw.randrange(3)))
        buffers.append(buffer(offsets, offset_type))
        if pa.types.is_map(kind):
            keys = pa.array([i % 100 for i in range(offsets[-1] + 1)], pa.int8()).slice(1)
            entries = [keys, draw_array(draw, kind.item_type, offsets[-1])]
            children = [pa.StructArray.from_arrays(entries, fields=list(kind.field(0).type))]
        else:
            children = [draw_array(draw, kind.value_type, offsets[-1])]
    return pa.Array.from_buffers(kind, length, buffers, children=children)
