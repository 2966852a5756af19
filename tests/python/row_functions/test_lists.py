"""The lists that a row function builds mean what Python's do, or do not compile."""

import pyarrow as pa
import pytest
from row_samples import agrees, as_records, on_both
from samples import rows

numba = pytest.importorskip("numba")
map_rows = pytest.importorskip("colxchg.numba").map_rows

POINT = pa.struct({"x": pa.int64()})
NESTED = pa.list_(pa.list_(pa.float64()))
TABLE = pa.table(
    {
        "v": [[], [4], [1, 2, 0, 3, 3, 0, 0, 5], list(range(1, 200))],
        "p": pa.array([[], [None], [None, (1,), (2,), None], [(7,)] * 9], pa.list_(POINT)),
    }
)


def groups(row):
    found, group = [], []
    for value in row.v:
        if value:
            group.append(value if value % 2 else value / 4)
        else:
            found.append(group)
            group = []
    found += [group, [at * each for at, each in enumerate(group)]]
    return found


def copies(row):
    seen = []
    for value in row.v[:9]:
        if value not in seen:
            seen.append(value)
    front, whole, joined = seen[:1], list(seen), seen + seen
    front.append(-1)
    seen += (8, 9)
    whole.extend(whole)
    joined.append(len(seen))
    return [front, seen, whole, joined]


def running(row):
    sums, late = [], [None]
    for value in row.v[:5]:
        sums.append(value + (sums[-1] if sums else 0))
        late.append(len(late) if max(sums) > 3 else None)
    return [sums, [sum(sums)], [each + 0.5 for each in late if each is not None]]


def offsets(row):
    ends = [0]
    for value in row.v[:5]:
        ends.append(sum(ends[-2:]) + ends[-1] + value / 2)
    a, b, c, d = [], [], [], []

    def add(value):
        d.append(value)

    for at, end in enumerate(ends[1:]):
        (a.append(at), b.append(end), c.append(-end), add(end))
    both = [(at, [each for each in b if each > at]) for at in a]
    return [a, b, c, d, [max([len(each) for _, each in both], default=-1)]]


def records(row):
    pairs = [(a, at, b) for at, a in enumerate(row.p) for b in row.p[at + 1 :]]
    kept = [None]
    kept.extend([a for a, _, _ in pairs][::-1])
    return [
        [at + b.x for a, at, b in pairs if a is None and b is not None],
        [None if each is None else each.x for each in kept],
    ]


@on_both
@pytest.mark.parametrize("function", [groups, copies, running, offsets, records])
def test_lists_grow_as_pythons_do(device, function):
    agrees(function, TABLE, NESTED, device)


@on_both
def test_a_list_that_is_read_holds_its_values_in_every_pass(device):
    def repeated(row):
        found = [1]
        for value in row.v[:4]:
            found.append(value + 1)
            if found[-1] % 2:
                found.append(found[-1])
        longest = max(found, key=lambda each: sum([each % 3 for _ in range(2)]))  # noqa: C419
        return found + [7 for _ in range(longest + sum(each for each in found))]

    agrees(repeated, TABLE, pa.list_(pa.int64()), device)


@on_both
def test_a_list_holds_records_of_two_columns_of_one_type(device):
    def mixed(points, others):
        return [each.x for each in [points[0], others[1][0], points[0]]]  # noqa: C416

    points, others = (pa.array([[(x,)], [(x + 1,)]], pa.list_(POINT)) for x in (1, 50))
    found = map_rows(mixed, points, pa.list_(pa.int64()), args=(others,), device=device)
    plain = as_records(others.to_pylist())
    assert rows(found) == [mixed(row, plain) for row in as_records(points.to_pylist())]


def second_name(row):
    found = []
    other = found
    for value in row.v:
        found.append([value])
    return other


def stored(row):
    outer, inner = [[0.5]], [1]
    outer.append(inner)
    inner.append(2)
    return outer


def stored_empty(row):
    outer, inner = [[0]], []
    outer.append(inner)
    inner.append(1)
    return outer


def chosen(row):
    found = []
    either = found if row.v else [7]
    found.append(2)
    return [either]


@numba.njit
def add_all(values, more):
    values += more


def by_a_decorated_helper(row):
    found = [1]
    add_all(found, row.v)
    return [found]


def through_an_item(row):
    found = [[]]
    found[0].append(len(row.v))
    return found


def while_looping(row):
    found = [[1]]
    for at, each in enumerate(found):
        if at < 3:
            found.append(each)
    return found


def in_a_tuple(row):
    small, large = [1], [len(row.v)]
    for each in small, large:
        each.append(0)
    return [small, large]


def in_a_zip(row):
    small, large = [1], [len(row.v)]
    for each, value in zip([small, large], (7, 8)):  # noqa: B905
        each += [value]
    return [small, large]


def add_one(values):
    values.append(1)


def by_a_helper(row):
    found = [0]
    add_one(found)
    return [found]


@on_both
@pytest.mark.parametrize(
    ("function", "line"),
    [
        (second_name, r"found.append\(\[value"),
        (stored, "inner.append"),
        (stored_empty, "inner.append"),
        (chosen, "found.append"),
        (by_a_decorated_helper, "(add_all|values )"),
        (through_an_item, r"found\[0\].append"),
        (while_looping, "found.append"),
        (in_a_tuple, "each.append"),
        (in_a_zip, r"each \+="),
        (by_a_helper, "(add_one|values.append)"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_an_append_to_a_shared_list_is_refused_with_its_line(device, function, line):
    with pytest.raises(numba.TypingError, match=f"{line}.*\n.*write `x = x \\+ \\[item\\]`"):
        map_rows(function, TABLE, NESTED, device=device)
