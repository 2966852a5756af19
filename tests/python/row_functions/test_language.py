"""What a row function may write, its further arguments, and the mistakes that it is told of."""

import decimal
import importlib
import random
from types import ModuleType

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from row_samples import agrees, on_both
from samples import ARRAYS, rows, run_python

numba = pytest.importorskip("numba")
map_rows = pytest.importorskip("colxchg.numba").map_rows

MUON = pa.struct({"pt": pa.float64(), "charge": pa.int8()})
TABLE = pa.table(
    {
        "v": [[3, 1, 2], [0], [], [-4, 4, 0, 9]],
        "gaps": [[None, 1], [0, None], [], [2]],
        "m": pa.array(
            [[(5.5, 1), (9, -1)], [(1, 1)], [], [(7, 1), (7, -1), (2, 1)]], pa.list_(MUON)
        ),
        "airport": ["JFK", None, "Zürich", ""],
        "words": [["ab", "JFK"], [None], [], ["Zürich", "é"]],
    }
)


def numbers(row):
    total = 0
    for at, (value, muon) in enumerate(zip(row.v, row.m)):  # noqa: B905
        total += (at + 1) * value * muon.charge
    return [
        total,
        sum(row.v),
        sum(muon.pt for muon in row.m if muon.charge > 0),
        sum(a * b for a in row.v for b in row.v[1:]),
        sum(sum(b for b in row.v if b < a) for a in row.v),
        min(row.v) if row.v else None,
        max(row.v, default=-1),
        max((muon.pt for muon in row.m), default=None),
        max(row.m, key=lambda muon: muon.pt).charge if row.m else None,
        min(len(row.v), 2),
        sum([max(row.v[:each], default=7) for each in row.v if each < 3]),  # noqa: C419
    ]


def truths(row):
    return [
        any(row.v),
        all(row.v),
        any(row.gaps),
        all(row.gaps),
        any(muon.pt > 6 for muon in row.m),
        all([muon.charge == 1 for muon in row.m]),  # noqa: C419
        0 in row.v,
        len([gap for gap in row.gaps if gap]) == len([gap for gap in row.gaps if not gap]),
        2 not in row.gaps,
        None in row.gaps,
        -1 in [muon.charge for muon in row.m],
    ]


HUBS = ["JFK", "Zürich"]


def texts(row):
    airport = row.airport
    return [
        airport == "JFK",
        airport != "Zürich",
        "" == airport,  # noqa: SIM300
        airport in ("LGA", "Zürich"),
        airport in {"JFK", "EWR"},
        airport not in HUBS,
        airport in row.words,
        "é" in row.words,
        airport is not None and "ür" in airport,
        airport is not None and airport.startswith("Zü"),
        airport is not None and airport.endswith(("K", "ich")),
    ]


@on_both
@pytest.mark.parametrize("function", [numbers, truths, texts])
def test_built_in_functions_and_operators_are_pythons(device, function):
    agrees(function, TABLE, pa.list_(pa.float64() if function is numbers else pa.bool_()), device)


def one_number(row):
    good = [muon for muon in row.m if muon.pt > 2]
    best = max(good, key=lambda muon: muon.pt).pt if good else 0
    return best + sum(muon.charge for muon in good) + 100 * all([each > 0 for each in row.v])  # noqa: C419


@on_both
def test_they_serve_a_function_that_gives_one_number(device):
    agrees(one_number, TABLE, pa.float64(), device)


@on_both
def test_a_string_equals_a_str(device):
    def is_jfk(row):
        return row.airport == "JFK"

    for function in is_jfk, numba.njit(is_jfk):
        assert rows(map_rows(function, TABLE, bool, device=device)) == [True, False, False, False]


def test_a_string_equals_a_str_though_numba_compiled_before_the_import():
    script = """
import numba, pyarrow
numba.njit(lambda: "a" == "b")()
import colxchg.numba
def is_jfk(row):
    found = None
    if row:
        found = row[:]
    return row == "JFK" and found == "JFK"
print(*colxchg.numba.map_rows(is_jfk, pyarrow.array(["JFK", "", None]), bool))
"""
    assert run_python(script) == "True False False"


@on_both
def test_a_long_integer_is_never_rounded_by_way_of_a_float(device):
    def returned(x):
        if x is None:
            return 0
        return x

    def merged(x):
        found = 0
        for _ in range(x is not None):
            found = +x
        return found

    def run(function, value, kind="uint64"):
        return rows(map_rows(function, pa.array([value, None], pa.uint64()), kind, device=device))

    for function in returned, merged:
        assert run(function, 7) == [7, 0]
        with pytest.raises(ValueError if device == "cpu" else RuntimeError, match=r"np.uint64|CPU"):
            run(function, 2**60 + 1)
    assert run(lambda x: np.uint64(0) if x is None else x, 2**60 + 1) == [2**60 + 1, 0]
    assert run(lambda x: 0.5 if x is None else x, 2**60 + 1, float) == [2.0**60, 0.5]
    with pytest.raises(ValueError if device == "cpu" else RuntimeError, match=r"np.uint64|CPU"):
        run(lambda x: [x, -1][:1], 2**60 + 1, pa.list_(pa.uint64()))


def compiles():
    loops = importlib.import_module("colxchg._numba.loops")
    return loops.host_loop.cache_info().misses + loops.device_kernel.cache_info().misses


settings, SCALE, WEIGHTS = ModuleType("settings"), 2, np.array([1, 10])
settings.shift = 0


def scaled(value):
    return value * SCALE


@on_both
def test_a_global_that_changes_gives_the_new_answer(device, monkeypatch):
    def run(start=0):
        def function(x):
            return start + scaled(x) + settings.shift + WEIGHTS[1]

        return rows(map_rows(function, pa.array([1]), int, device=device))

    assert run() == [12]
    before = compiles()
    assert (run(), compiles()) == ([12], before)
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert run() == [13]
    monkeypatch.setattr(settings, "shift", 100)
    assert run() == [113]
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    WEIGHTS[1] = 20
    assert run() == [123]
    assert run(1000) == [1123]


def test_a_large_array_and_a_helper_of_a_module_are_read_as_they_stand(monkeypatch):
    monkeypatch.setattr(settings, "scaled", scaled, raising=False)

    def run():
        return rows(map_rows(lambda x: settings.scaled(settings.big[+x]), pa.array([1]), int))

    for _ in range(2):
        monkeypatch.setattr(settings, "big", np.ones(200_000, int), raising=False)
        assert run() == [2]
        settings.big *= 3
        assert run() == [6]


def with_arguments(row, count, real, flag, big, name, matrix, half, names):
    found = matrix[row, count] + matrix[row][-1] * real + sum(half) + matrix.shape[1]
    return found + (big & np.uint64(3)) + 1000 * (flag and names[row].word == name)


@on_both
def test_new_values_of_arguments_need_no_new_compile(device):
    matrix, seen = np.arange(12, dtype=np.int32).reshape(3, 4), []
    for count, name, weights in (1, "é", matrix), (0, "ab", matrix[::-1, ::2]):
        names = pa.Table.from_batches(pa.table({"word": ["ab", "é", None]}).to_batches(2))
        half = np.array([0.5, count], np.float16)
        args = count, 0.5 - count, True, np.uint64(2**63 + count), name, weights, half
        found = map_rows(with_arguments, np.arange(3), float, args=(*args, names), device=device)
        plain = [type("Row", (), each) for each in names.to_pylist()]
        assert rows(found) == [with_arguments(row, *args, plain) for row in range(3)]
        seen.append(compiles())
    assert seen[0] == seen[1]
    with pytest.raises(IndexError, match="out of range"):
        map_rows(with_arguments, np.arange(4), float, args=(*args, names), device=device)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (3, TypeError, "pass a tuple"),
        (([1, 2],), TypeError, "is a list; pass an array"),
        ((2**63,), OverflowError, "numpy.uint64"),
        ((np.ones(1, "c8"),), TypeError, "cannot read complex64"),
        ((1, 2), numba.TypingError, "too many"),
    ],
)
def test_other_arguments_are_refused(args, error, message):
    with pytest.raises(error, match=message):
        map_rows(lambda row, other: 1, np.arange(3), int, args=args)


@on_both
def test_decimals_and_float16_are_read_as_the_nearest_floats(device):
    draw, kinds = random.Random(0), [(9, 2), (18, -3), (38, 18), (76, 50)]
    makers = pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256
    columns = {"half": np.arange(0, 2**16, 33, dtype=np.uint16).view(np.float16)}
    for make, (digits, scale) in zip(makers, kinds, strict=True):
        tops = (10 ** draw.randint(1, digits) - 1 for _ in columns["half"])
        counts = [draw.randint(-top, top) for top in tops]
        whole = pa.array([decimal.Decimal(count) for count in counts], make(digits, 0))
        columns[f"d{digits}"] = whole.view(make(digits, scale))
    kind = pa.struct(dict.fromkeys(columns, pa.float64()))
    found = pa.array(map_rows(lambda row: row, pa.table(columns)[1:], kind, device=device))
    for name, column in columns.items():
        values = column.tolist()[1:]
        np.testing.assert_array_equal(found.field(name), [float(each) for each in values], name)


@on_both
def test_a_field_that_is_not_touched_may_have_any_type(device):
    others = {name: ARRAYS[name] for name in ("sparse_union", "dense_union", "runs")}
    others["interval"] = pa.array([(1, 2, 3)] * 10, pa.month_day_nano_interval())
    table = pa.table({**others, "x": range(10)})
    assert rows(map_rows(lambda row: row.x, table, int, device=device)) == list(range(10))
    with pytest.raises(BufferError, match="cannot read the field 'runs'"):
        map_rows(lambda row: row.runs, table, int, device=device)


def helper(muon):
    return muon.pt + muon.mass


def calls_a_helper(row):
    total = 0
    return total + sum(helper(muon) for muon in row.m)


def sorts(row):
    found = [each for each in row.v if each > 0]
    found.sort()
    return found


def gives_a_dict(row):
    return {"a": 1, "b": row.v}


def yields(row):
    yield row.v


@on_both
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (calls_a_helper, r"return muon.pt \+ muon.mass\nthe struct has no field 'mass'"),
        (sorts, r"found.sort\(\)\n.*'sort'.*\n.*append and extend"),
        (
            lambda row: [row.airport * 2],
            r"row.airport \* 2.*\nmul\(optional\(text\).*not supported",
        ),
        (gives_a_dict, r'return {"a".*\na dict is not supported\n.*as a tuple'),
        (lambda row: sorted(row.v), r"sorted\(row.v\)"),
        (lambda row: [row.airport[0] == "J"], "a number with text"),
        (lambda row: [each in ("a", "i") for each in row.airport], "a number with text"),
        (lambda row: ["1" in row.v], "a number with text"),
        (lambda row: [len(f"{row.airport}!")], r"row.airport}!"),
        (lambda row: [len(str(row.m[0].pt))], r"str\(row.m"),
    ],
    ids=["field", "method", "operator", "dict", "sorted", "byte", "bytes", "item", "f", "str"],
)
def test_a_failure_to_compile_names_the_users_line(device, function, message):
    with pytest.raises(numba.TypingError, match=message) as raised:
        map_rows(function, TABLE, pa.list_(pa.int64()), device=device)
    assert "test_language.py, line" in str(raised.value)
    assert len(str(raised.value).splitlines()) <= 3


def test_a_generator_is_refused_with_the_form_that_works():
    with pytest.raises(TypeError, match="return a list or a comprehension"):
        map_rows(yields, TABLE, pa.list_(pa.int64()))


def test_a_kernel_of_ones_own_has_the_same_functions():
    @numba.njit
    def count(table):
        return sum([max(row.v, default=0) * (row.airport != "JFK") for row in table])

    assert count(colxchg.from_arrow(TABLE)) == 9


LONG = 2**60 + 1


@on_both
@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda v: max(v, default=0), "uint64"),
        (lambda v: (v[0], 1) if v else (0, 1), pa.list_(pa.uint64())),
        (lambda v: v[0] if v else np.nan, "uint64"),
    ],
    ids=["default", "tuple", "nan"],
)
def test_a_long_integer_that_became_a_float_is_an_error(device, function, dtype):
    column = pa.array([[LONG]], pa.list_(pa.uint64()))
    with pytest.raises(ValueError if device == "cpu" else RuntimeError, match=r"a float|CPU"):
        map_rows(function, column, dtype, device=device)


@on_both
def test_unsigned_integers_are_added_and_found_exactly(device):
    def check(v):
        return sum(v), LONG in v, LONG - 1 in v, list(v)

    kind = pa.list_(pa.uint64())
    result = pa.struct({"sum": pa.uint64(), "has": pa.bool_(), "near": pa.bool_(), "all": kind})
    found = rows(map_rows(check, pa.array([[LONG, 2**63]], kind), result, device=device))
    assert found == [{"sum": LONG + 2**63, "has": True, "near": False, "all": [LONG, 2**63]}]
