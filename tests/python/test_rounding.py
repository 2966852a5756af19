"""Every number is rounded once, to nearest, against exact rational arithmetic."""

import ctypes
import ctypes.util
import pickle
import random
from decimal import Decimal
from fractions import Fraction

import colxchg
import numpy as np
import pyarrow as pa
import pytest
from samples import on_each_device

# The bits of each float's fraction and exponent.
FLOATS = {"float16": (10, 5), "bfloat16": (7, 8), "float32": (23, 8), "float64": (52, 11)}
DECIMALS = {4: (pa.decimal32, 9), 8: (pa.decimal64, 18), 16: (pa.decimal128, 38)}
DECIMALS[32] = (pa.decimal256, 76)
each_float = pytest.mark.parametrize("dtype", FLOATS)


def nearest(value, dtype):
    """The nearest value of the dtype, ties to even, as a Python float."""
    fraction, exponent = FLOATS[dtype]
    bias, size = 2 ** (exponent - 1) - 1, abs(Fraction(value))
    if not size:
        return 0.0
    power = size.numerator.bit_length() - size.denominator.bit_length()
    power -= size < Fraction(2) ** power
    step = Fraction(2) ** (max(power, 1 - bias) - fraction)
    rounded = round(size / step) * step
    return (np.inf if rounded >= 2 ** (bias + 1) else float(rounded)) * (-1 if value < 0 else 1)


def near_ties(draw, dtype, scale, limit, count):
    """Digits below `limit`: random ones, and those on and beside the dtype's values and ties."""
    found = [0, 1, -1, limit - 1, 1 - limit]
    while len(found) < count:
        digits = draw.randrange(1, 2 ** draw.randint(1, limit.bit_length()))
        found.append(digits)
        value = digits / Fraction(10) ** scale
        power = value.numerator.bit_length() - value.denominator.bit_length()
        for bits in (FLOATS[dtype][0] + 1, FLOATS[dtype][0] + 2, draw.randint(1, 12)):
            step = Fraction(2) ** (power - bits)
            tie = round(round(value / step) * step * Fraction(10) ** scale)
            found += [tie, tie + 1, 1 - tie]
    return [digits for digits in found if abs(digits) < limit]


def decimals(digits, width, scale):
    make, precision = DECIMALS[width]
    data = b"".join(each.to_bytes(width, "little", signed=True) for each in digits)
    return pa.Array.from_buffers(make(precision, scale), len(digits), [None, pa.py_buffer(data)])


def cells(column, dtype, device, **keywords):
    source = colxchg.from_arrow(column, device=device)
    return np.asarray(colxchg.to_matrix(source, dtype, **keywords))[:, 0].tolist()


@on_each_device
@each_float
@pytest.mark.parametrize("width", DECIMALS)
def test_decimals_of_any_width_and_scale(device, dtype, width):
    draw = random.Random(width)
    scales = [0, 1, 2, 6, 11, 12, 18, 22, 23, 27, 28, 30, 38, 45, 76, 110, 330, 390, 500]
    for scale in [*scales, -1, -5, -22, -30, -240, -300, -400]:
        digits = near_ties(draw, dtype, scale, 2 ** (8 * width - 1), 400)
        found = cells(decimals(digits, width, scale), dtype, device, allow="range")
        assert found == [nearest(each / Fraction(10) ** scale, dtype) for each in digits], scale


@on_each_device
def test_a_decimal_equals_python_s_float(device):
    assert cells(pa.array([2363], pa.decimal128(38, 18)), "float64", device) == [2363.0]
    assert cells(pa.array([1], pa.decimal128(38, 30)), "float64", device) == [1.0]


@on_each_device
@pytest.mark.parametrize("width", DECIMALS)
def test_decimals_are_cut_exactly_to_integers(device, width):
    draw = random.Random(width)
    for scale in (0, 1, 9, 10, 18, 40, 500, -1, -9, -500):
        digits = near_ties(draw, "float16", scale, 2 ** (8 * width - 1), 200)
        whole = [int(each / Fraction(10) ** scale) for each in digits]
        found = cells(decimals(digits, width, scale), "int64", device, allow=("range", "fraction"))
        assert found == [min(max(each, -(2**63)), 2**63 - 1) for each in whole], scale


@on_each_device
def test_a_decimal_beyond_float64_is_a_loss(device):
    with pytest.raises(BufferError, match="row 1 is outside the range of float64"):
        cells(decimals([1, 10**9], 16, -300), "float64", device)


@on_each_device
@each_float
@pytest.mark.parametrize("kind", ["int32", "uint32", "int64", "uint64"])
def test_integers_as_cells_and_in_dictionaries(device, dtype, kind):
    limits = np.iinfo(kind)
    values = near_ties(random.Random(1), dtype, 0, limits.max + 1, 3000)
    values = [each for each in values if each >= limits.min] + [limits.min]
    expected = [nearest(each, dtype) for each in values]
    for column in (pa.array(values, kind), pa.array(values, kind).dictionary_encode()):
        assert cells(column, dtype, device, allow="range") == expected


@on_each_device
def test_an_integer_beyond_a_double_is_rounded_once_to_bfloat16(device):
    value, expected = 2**53 + 2**45 + 1, 2**53 + 2**46
    assert cells(pa.array([value, None]), "bfloat16", device, fill=value) == [expected] * 2


@each_float
@pytest.mark.parametrize("make", [int, Fraction, Decimal, np.longdouble])
def test_fills_of_every_kind_of_number(dtype, make):
    draw, nulls = random.Random(2), pa.nulls(1)
    for scale in (0,) if make is int else (0, 3, 25, 60):
        for digits in near_ties(draw, dtype, scale, 2**63 if make is int else 2**130, 150):
            fill = make(digits if make is int else f"{digits}e-{scale}")
            expected = nearest(Fraction(*fill.as_integer_ratio()), dtype)
            if np.isinf(expected):
                with pytest.raises(ValueError, match="does not fit"):
                    cells(nulls, dtype, "cpu", fill=fill)
            else:
                assert cells(nulls, dtype, "cpu", fill=fill) == [expected], fill


def test_every_call_rounds_its_fill_once():
    fill = Fraction(2**24 + 1) + Fraction(1, 2**40)
    lists = pa.array([[None]], pa.list_(pa.float32()))
    column = pickle.loads(pickle.dumps(colxchg.from_arrow(lists).with_options(fill=fill)))
    results = [
        column.to_tensor(),
        colxchg.to_padded(lists, fill=fill)[0],
        colxchg.to_jagged(lists, fill=fill)[0],
        colxchg.to_matrix({"x": lists}, fill={"x": fill}),
    ]
    assert [np.asarray(each).item() for each in results] == [2**24 + 2] * 4


@pytest.mark.parametrize(
    ("fill", "dtype"),
    [
        (Decimal("1e400"), "float64"),
        (Decimal("2.0000000000000000000001"), "int64"),
        (Fraction(1, 10**400), "int8"),
        (Fraction(10**400), "float64"),
    ],
)
def test_a_fill_that_a_double_would_disguise_is_refused(fill, dtype):
    with pytest.raises(ValueError, match="fit"):
        colxchg.to_matrix(pa.nulls(1), dtype, fill=fill)


def test_numpy_gets_decimals_rounded_once():
    value = Decimal(2**24 + 1) + Decimal("1e-15")
    column = colxchg.from_arrow(pa.array([value, -value, Decimal(2**24 + 1)]))
    assert np.asarray(column, np.float32).tolist() == [2**24 + 2, -(2**24) - 2, 2**24]


@on_each_device
@pytest.mark.parametrize("kind", ["Int128", "UInt128"])
def test_polars_128_bit_integers_pass_through_and_convert(device, kind):
    pl = pytest.importorskip("polars")
    top = 2**127 if kind == "Int128" else 2**128
    values = [7, None, top - 1, 2**100 + 2**76 + 1, top - 2**128 + 5]
    frame = pl.DataFrame({"n": pl.Series(values, dtype=getattr(pl, kind))})
    table = colxchg.from_arrow(frame, device=device)
    assert pl.DataFrame(table).equals(frame) and list(table["n"]) == values
    assert table.type == f"struct<n: {kind.lower()}>" and "{n: 7}" in repr(table)
    assert cells(table, "float32", device, fill=0, allow="range") == [
        nearest(each or 0, "float32") for each in values
    ]
    assert cells(table[:2], "int64", device, fill=-1) == [7, -1]
    with pytest.raises(BufferError, match='"n": row 2 is outside'):
        cells(table, "int64", device, fill=0)


@pytest.fixture(params=["flush to zero", "round upward"])
def odd_float_mode(request):
    """Sets the calling thread's mode, and gives a check that it still holds."""
    if request.param == "flush to zero":
        torch = pytest.importorskip("torch")
        tiny = 5e-324
        assert torch.set_flush_denormal(True)
        yield lambda: tiny * 3 == 0
        torch.set_flush_denormal(False)
    else:
        libm, one = ctypes.CDLL(ctypes.util.find_library("m")), 1.0
        assert any(libm.fesetround(upward) == 0 for upward in (0x800, 0x400000))
        yield lambda: one + 2**-80 > 1
        libm.fesetround(0)


ROWS = 1 << 20
SUBNORMAL = np.full(ROWS, 2.0**-140 + 2.0**-160)
NARROW = np.full(ROWS, 512, np.uint32).view(np.float32)
WIDE = np.full(ROWS, 2.0**-140)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_caller_s_float_mode_changes_no_result(odd_float_mode, threads):
    colxchg.set_thread_count(threads)
    try:
        narrowed = np.asarray(colxchg.to_matrix({"x": SUBNORMAL}))
        widened = np.asarray(colxchg.to_matrix({"x": NARROW}, "float64"))
        filled = np.asarray(colxchg.to_matrix(pa.nulls(1), fill=SUBNORMAL[0]))
    finally:
        colxchg.set_thread_count(0)
    assert narrowed.tobytes() == NARROW.tobytes() and widened.tobytes() == WIDE.tobytes()
    assert filled.tobytes() == NARROW[:1].tobytes() and odd_float_mode()
