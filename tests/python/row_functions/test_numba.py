"""Compiled functions over columns agree with plain Python, on the CPU and on CUDA."""

import ctypes

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from row_samples import nested_file, on_both
from samples import ARRAYS, LISTS, WORDS, rows, run_python

numba = pytest.importorskip("numba")
map_rows = pytest.importorskip("colxchg.numba").map_rows

PRIME, NULL = 1_000_003, 999_983
REFUSED = {
    "sparse_union": "sparse union",
    "dense_union": "dense union",
    "runs": "run-end encoded",
}
NESTED_FILES = [
    *(
        f"generated_{name}.arrow_file"
        for name in (
            "nested", "recursive_nested", "nested_large_offsets", "nested_dictionary", "map",
            "map_non_canonical", "list_view", "dictionary_unsigned", "binary_view", "null",
        )
    ),
    *(
        f"{name}.parquet"
        for name in (
            "list_columns", "nested_lists.snappy", "nested_maps.snappy", "nested_structs.rust",
            "nonnullable.impala", "nullable.impala", "null_list", "nulls.snappy",
            "old_list_structure", "repeated_no_annotation",
        )
    ),
]  # fmt: skip


def checksum(value, total=0):
    """Of a Python value. It depends on every number, length and null, and on their order."""
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, dict | tuple):
        parts, number = value.values() if isinstance(value, dict) else value, 1
    elif isinstance(value, list | bytes):
        parts, number = value, len(value)
    else:
        parts, number = [], NULL if value is None else value
    number = int(number * 16) if isinstance(number, float) else (number + 2**63) % 2**64 - 2**63
    total = (total * 31 + number % PRIME) % PRIME
    for part in parts:
        total = checksum(part, total)
    return total


def checksum_lines(kind, name):
    def add(number):
        return f"total = (total * 31 + np.int64({number}) % PRIME) % PRIME"

    if pa.types.is_dictionary(kind):
        return checksum_lines(kind.value_type, name)
    if pa.types.is_null(kind):
        return [add(f"NULL if {name} is None else 0")]
    inner = f"{name}_"
    if pa.types.is_struct(kind):
        body = [add(1)]
        for position, field in enumerate(kind):
            body += [f"{inner}{position} = {name}[{position}]"]
            body += checksum_lines(field.type, f"{inner}{position}")
    elif kind.num_fields or "string" in str(kind) or "binary" in str(kind):
        each = checksum_lines(kind.field(0).type, inner) if kind.num_fields else [add(inner)]
        body = [add(f"len({name})"), f"for {inner} in {name}:", *(f" {line}" for line in each)]
    else:
        body = [add(f"{name} * 16.0" if pa.types.is_floating(kind) else f"+{name}")]
    return [f"if {name} is None:", f" {add('NULL')}", "else:", *(f" {line}" for line in body)]


def checksum_function(kind):
    """The same checksum as a row function, written out for one type."""
    scope = {"np": np, "PRIME": PRIME, "NULL": NULL}
    lines = ["total = 0", *checksum_lines(kind, "row"), "return total"]
    exec("def function(row):" + "".join(f"\n {line}" for line in lines), scope)
    return scope["function"]


def without_times(kind):
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_times(field.type)) for field in kind])
    return pa.int64() if pa.types.is_timestamp(kind) else kind


def check_against_python(arrays, device):
    function, kind = checksum_function(arrays[0].type), arrays[0].type
    for array in arrays:
        plain = array if without_times(kind) == kind else array.cast(without_times(kind))
        expected = [checksum(row) for row in plain.to_pylist()]
        column = colxchg.from_arrow(array, device=device)
        assert rows(map_rows(function, column, "int64")) == expected
        assert rows(map_rows(function, column[1:-1], "int64")) == expected[1:-1]
        sliced = colxchg.from_arrow(array[3:], device=device)
        assert rows(map_rows(function, sliced, "int64")) == expected[3:]


@on_both
def test_every_layout_is_read_with_offsets_at_every_level(device):
    arrays = {name: array for name, array in ARRAYS.items() if name not in REFUSED}
    del arrays["decimal"]
    arrays["timestamp"] = arrays["timestamp"].view(pa.int64())
    arrays["fixed_bytes"] = pa.array(
        [word and word.encode()[:1] or None for word in WORDS], pa.binary(1)
    )
    table = pa.StructArray.from_arrays([array[1:] for array in arrays.values()], list(arrays))
    pairs = pa.FixedSizeListArray.from_arrays(table[1:], 2)
    check_against_python([pa.LargeListArray.from_arrays([0, 1, 1, None, 2, 3], pairs[1:])], device)


@on_both
@pytest.mark.parametrize("name", NESTED_FILES)
def test_nested_files_agree_with_plain_python(name, device):
    table = nested_file(name)
    # One file has 36 structs that are much alike, and would take long to compile.
    if table.num_columns > 8:
        table = table.select([0, 1, table.schema.get_field_index("ul_observation_date")])
    check_against_python([batch.to_struct_array() for batch in table.to_batches()], device)


def ends_and_slices(row):
    if row is None:
        return None
    total = row[-1] - row[0] if len(row) else 0
    for start in range(-7, 8):
        for step in range(-3, 4):
            if step:
                for position, item in enumerate(row[start : 3 - start : step][::-1]):
                    total += (position + 1) * item * (start + 9)
    return total + len(row[1:]) + 10 * len(row[:-2])


@on_both
def test_indices_and_slices_follow_python(device):
    lists = [None, *(list(range(3, 3 + count)) for count in range(7))]
    found = map_rows(ends_and_slices, colxchg.from_arrow(pa.array(lists), device=device), "int64")
    assert rows(found) == [ends_and_slices(row) for row in lists]


@on_both
def test_fields_go_by_name_and_strings_compare_into_bits(device):
    def matches(row):
        if row.word is None:
            return None
        return row.word == b"\xc3\xa9" or row['a b\n"c'] != row.word

    others = ["a", "x", "", "é", "more than twelve bytez", "bb", "", WORDS[7], "b", "c"]
    table = pa.table({"word": WORDS * 7, 'a b\n"c': others * 7})
    expected = [
        None if a is None else a == "é" or a != b for a, b in zip(WORDS, others, strict=True)
    ]
    assert rows(map_rows(matches, colxchg.from_arrow(table, device=device), bool)) == expected * 7


@on_both
def test_a_null_and_an_empty_sequence_are_false(device):
    def truth(row):
        return (1 if row.items else 0) + (2 if not row.word else 4 if row.word[1:] else 0)

    table = pa.table({"items": [None, [], [0]], "word": ["ab", None, ""]})
    assert rows(map_rows(truth, colxchg.from_arrow(table, device=device), int)) == [4, 2, 3]


@on_both
def test_nulls_are_found_in_any_one_field_of_a_wide_table(device):
    def nulls(row):
        return (row.f0 is None) + 2 * (row.f61 is None) + 4 * (row.f69 is None)

    for position, expected in (0, 1), (30, 0), (61, 2), (65, 0), (69, 4):
        table = pa.table({f"f{i}": [1, None if i == position else 2] for i in range(70)})
        assert rows(map_rows(nulls, colxchg.from_arrow(table, device=device), int)) == [0, expected]


def length(row):
    return None if row is None else len(row)


@on_both
def test_chunks_stay_and_none_is_needed(device):
    chunked = pa.chunked_array([LISTS, [], LISTS[1:] * 40])
    found = map_rows(length, colxchg.from_arrow(chunked, device=device), np.uint8)
    assert rows(found) == [length(row) for row in chunked.to_pylist()]
    assert [len(chunk) for chunk in found.chunks if len(chunk)] == [10, 360]
    assert found.null_count == chunked.null_count
    nothing = colxchg.from_arrow(pa.chunked_array([], chunked.type), device=device)
    assert rows(map_rows(length, nothing, np.uint8)) == []


@on_both
def test_an_index_out_of_range_raises_and_the_next_call_works(device):
    def indexed(row):
        return row.items[row.index]

    def run(index):
        table = pa.table({"items": [[1, 2], [3, 4], [5, 6]], "index": [0, index, -2]})
        return rows(map_rows(indexed, colxchg.from_arrow(table, device=device), "int64"))

    for index in 2, -3, 2**63 - 1, -(2**63):
        with pytest.raises(IndexError, match="out of range"):
            run(index)
    assert run(-1) == [1, 4, 5]


@on_both
def test_an_exception_of_the_function_is_not_lost(device):
    column = colxchg.from_arrow(pa.array([1, None]), device=device)
    with pytest.raises(TypeError if device == "cpu" else RuntimeError, match="None"):
        map_rows(lambda row: row + 1, column, "int64")


@pytest.mark.parametrize(
    ("name", "buffer", "entry", "values"),
    [
        ("list", 1, 1, [-1, 2**31 - 1]),
        ("list_view", 1, 0, [-1, 10]),
        ("list_view", 2, 0, [-1, 11]),
        ("string", 1, 1, [-1, 2**31 - 1]),
        ("string", 1, 10, [-1]),
        ("dictionary", 1, 0, [-1, 7]),
        ("string_view", 1, 16, [-1, 1000]),
        ("string_view", 1, 18, [-1, 1]),
        ("string_view", 1, 19, [-1, 1000]),
    ],
)
def test_corrupt_offsets_and_indices_raise(name, buffer, entry, values):
    for value in values:
        array = pa.array(colxchg.from_arrow(ARRAYS[name], copy=True))
        column = colxchg.from_arrow(array)
        address = array.buffers()[buffer].address + 4 * entry
        ctypes.c_int32.from_address(address).value = value
        with pytest.raises(ValueError, match="corrupt"):
            map_rows(length, column, "int64")


def test_a_null_that_the_schema_denies_raises():
    fields = [pa.field("x", pa.int64(), nullable=False)]
    with pytest.raises(ValueError, match="not nullable"):
        map_rows(lambda row: row.x, pa.StructArray.from_arrays([[1, None]], fields=fields), int)


def test_a_column_is_an_argument_that_compiles_once_for_a_schema_and_copies_nothing():
    @numba.njit
    def total(column):
        found = 0
        for row in column[1:]:
            if row is not None:
                for item in row:
                    found += 0 if item is None else item
        return found + len(column)

    renamed = pa.array([[1], [2]], pa.list_(pa.field("element", pa.int64())))
    before = colxchg.counters()["allocations"]
    totals = [total(colxchg.from_arrow(a)) for a in (pa.array(LISTS), pa.array(LISTS)[4:], renamed)]
    assert totals == [54, 36, 4]
    assert len(total.signatures) == 1
    assert colxchg.counters()["allocations"] == before
    with pytest.raises(BufferError, match="combine_chunks"):
        total(colxchg.from_arrow(pa.chunked_array([LISTS, LISTS])))


def test_a_column_and_its_slices_share_a_variable():
    @numba.njit
    def first(column, skipped):
        for _ in range(skipped):
            column = column[1:]
        return column[0]

    column = colxchg.from_arrow(pa.array([5, None, 7]))
    assert [first(column, skipped) for skipped in range(3)] == [5, None, 7]
    with pytest.raises(IndexError, match="out of range"):
        first(column, 3)


def test_names_and_time_zones_never_reach_generated_code():
    hostile = '"; ../telltale\n#error'
    column = colxchg.from_arrow(
        pa.table(
            {hostile: [[1, 2]], "when": pa.array([3], pa.timestamp("s", tz="telltale"))},
            metadata={"telltale": "telltale"},
        )
    )

    @numba.njit
    def on_row(row):
        return len(row[hostile]) + row.when

    @numba.njit
    def on_column(table):
        return on_row(table[0])

    assert on_column(column) == 5
    assert rows(map_rows(on_row, column, "int64")) == [5]
    loops = pytest.importorskip("colxchg._numba.loops")
    job = loops.Job(loops.RowFunction(on_row), numba.typeof(column), numba.int64, (), 0)
    loop = loops.host_loop(job).variant(-1)
    for function in on_column, loop:
        (code,) = function.inspect_llvm().values()
        assert "define " in code
        assert "telltale" not in code


def test_map_rows_compiles_once_for_a_schema():
    function = numba.njit(length)
    for batch in LISTS, [[1, 2]], LISTS[1:]:
        assert rows(map_rows(function, pa.array(batch), "int32")) == [length(row) for row in batch]
    assert len(function.signatures) == 1


def test_a_tensor_is_read_in_place():
    matrix = np.arange(6.0).reshape(3, 2)
    column, last = colxchg.from_dlpack(matrix), lambda row: row[-1]
    assert rows(map_rows(last, column, float)) == [1, 3, 5]
    matrix[0, 1] = 9
    assert rows(map_rows(last, column, float)) == [9, 3, 5]
    transposed = colxchg.from_dlpack(matrix.T)
    assert rows(map_rows(last, transposed, float)) == [4, 5]
    with pytest.raises((BufferError, numba.TypingError), match="strides"):
        numba.njit(lambda rows: len(rows))(transposed)


@pytest.mark.parametrize("name", REFUSED)
def test_other_types_are_refused_by_name(name):
    with pytest.raises(BufferError, match=REFUSED[name]):
        map_rows(length, ARRAYS[name], int)
    with pytest.raises(BufferError, match="field 'odd'"):
        map_rows(lambda row: length(row.odd), pa.table({"odd": ARRAYS[name]}), int)


def test_mistakes_are_named():
    table = pa.table({"x": [1]})
    with pytest.raises(numba.TypingError, match="no field 'y'"):
        map_rows(lambda row: row.y, table, int)
    with pytest.raises(numba.TypingError, match="real number or None"):
        map_rows(lambda row: row, table, int)
    with pytest.raises(ValueError, match="dtype is"):
        map_rows(length, table, complex)
    with pytest.raises(ValueError, match="float16"):
        map_rows(length, table, "float16")
    with pytest.raises(ValueError, match="step cannot be zero"):
        map_rows(lambda row: len(row[:: row[0]]), pa.array([[0]]), int)


@on_both
def test_a_tensor_s_items_follow_its_indices_whatever_its_strides(device):
    tensor = np.arange(12).reshape(2, 2, 3).transpose(0, 2, 1)
    column = colxchg.from_dlpack(tensor, device=device)
    for source in column, colxchg.from_dlpack(tensor):
        assert list(map_rows(lambda row: row[1], source, int, device=device)) == [3, 9]
    with pytest.raises(BufferError, match="row-major"):
        numba.typeof(colxchg.from_dlpack(tensor))
    with pytest.raises(BufferError, match="image.*stored in another order"):
        map_rows(lambda row: row.image[1], {"image": tensor}, int)
    cured = colxchg.from_arrow(colxchg.from_dlpack(tensor)).to_tensor(copy=True)
    assert list(map_rows(lambda row: row.image[1], {"image": cured}, int)) == [3, 9]


def test_a_column_that_was_never_assigned_is_not_read_early():
    @numba.njit
    def total(column, positions):
        found = 0
        for position in positions:
            if position >= 0:
                found += column[position][0]
        return found

    @numba.njit
    def perhaps(given, wanted, positions):
        if wanted:
            column = given
        return total(column, positions)

    column = colxchg.from_arrow(pa.array([[1], [2, 3]]))
    assert perhaps(column, True, np.array([1, -1, 0])) == 3
    assert perhaps(column, False, np.array([-1, -1])) == 0


@on_both
def test_truth_and_equality_are_python_s(device):
    def judge(row):
        if not row:
            return -1
        a, b = row["a"], row["b"]
        return (not a) + 2 * (a == b) + 4 * (a != b"x") + 8 * (b"" == b) + 16 * bool(b)  # noqa: SIM300

    values = None, b"", b"x", b"y"
    pairs = [None, *({"a": a, "b": b} for a in values for b in values)]
    assert list(map_rows(judge, pa.array(pairs), int, device=device)) == list(map(judge, pairs))


@on_both
@pytest.mark.parametrize("nullable", [True, False])
def test_two_views_are_not_compared_by_identity(device, nullable):
    kind = pa.list_(pa.field("muon", pa.struct({"pt": pa.float32()}), nullable))
    with pytest.raises(numba.TypingError, match="compare their positions"):
        map_rows(lambda row: row[0] is not row[0], pa.array([[(1,)]], kind), bool, device=device)


def test_the_threads_of_a_parallel_loop_share_a_column():
    @numba.njit(parallel=True)
    def total(column):
        found = 0
        for position in numba.prange(len(column)):
            found += len(column[position])
        return found

    assert total(colxchg.from_arrow(pa.array([[1], [2, 3]] * 100))) == 300


def test_numba_is_imported_only_on_request():
    assert run_python("import sys, colxchg; print('numba' in sys.modules)") == "False"


@pytest.mark.parametrize("obstacle", ["", "sys.modules['cuda'] = None"])
def test_the_cpu_needs_neither_a_driver_nor_a_working_numba_cuda(obstacle):
    script = f"""
import sys
{obstacle}
import colxchg.numba, numpy as np
print(*colxchg.numba.map_rows(lambda row: row + 1, np.arange(2), int))
"""
    assert run_python(script) == "1 2"


def test_numba_cuda_does_not_take_a_column_for_an_array():
    pytest.importorskip("numba_cuda")
    column = colxchg.from_dlpack(np.arange(3))
    found = pytest.importorskip("numba.cuda.extending").typeof_impl(column, None)
    assert found == numba.typeof(column) and not isinstance(found, numba.types.Array)


def same(row):
    return row


@on_both
@pytest.mark.parametrize(
    ("source", "dtype", "held", "lost"),
    [
        ("int64", "int8", [-128, 127], [128, -129]),
        ("int8", "uint64", [0, 127], [-1]),
        ("uint64", "int64", [2**63 - 1], [2**63]),
        ("float64", "int64", [-(2.0**63), 3.0], [2.0**63, 0.5, np.nan]),
        ("float32", "uint8", [0.0, 255.0], [-1.0, 256.0]),
    ],
)
def test_a_result_that_an_integer_cannot_hold_raises(device, source, dtype, held, lost):
    result = map_rows(same, pa.array([*held, None], source), dtype, device=device)
    assert result.device.startswith(device) and list(result) == [*held, None]
    for value in lost:
        with pytest.raises(ValueError, match="cannot hold"):
            map_rows(same, pa.array([value], source), dtype, device=device)
