"""A generator expression in a row function means what Python's does, or does not compile."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from row_samples import agrees, on_both

numba = pytest.importorskip("numba")
map_rows = pytest.importorskip("colxchg.numba").map_rows

NESTED = pa.list_(pa.list_(pa.float64()))
TABLE = pa.table({"v": [[], [4], [1, 2, 0, 3, 3, 0, 0, 5], list(range(1, 200))]})


def extended(row):
    found = [1]
    found.extend(value % 2 for value in row.v if value % 2 not in found)
    return [found]


def added(row):
    found = [1]
    found += (value % 2 for value in row.v if value % 2 not in found)
    return [found]


def through_a_closure(row):
    found = [1]

    def is_new(value):
        return value not in found

    found.extend(value % 2 for value in row.v if is_new(value % 2))
    return [found]


def read_twice(row):
    values = (value for value in (row.v if row.v else row.v[:0]))
    return [[sum(values), sum(values)]]


def through_another(row):
    found = [1]
    found.extend(each for each in (value % 2 for value in row.v if value % 2 not in found))
    return [found]


def by_another_name(row):
    found = [1]
    other = found
    found.extend(value % 2 for value in row.v if value % 2 not in other)
    return [found]


def kept_or_not(row):
    values = (value for value in row.v) if row.v else [0]
    return [[sum(values), sum(values)]]


def seen_by_its_loop(row):
    found = [1]
    for each in (value % 2 for value in row.v if value % 2 not in found):
        found.append(each)
    return [found]


def summed_by_its_loop(row):
    total = 0
    for at, each in enumerate(value + total for value in row.v):
        total += at * each
    return [[total]]


def from_itself(row):
    found = [1]
    found.extend(each * 2 for each in found if each < len(row.v))
    return [found]


def in_one_branch(row):
    found = [1]
    found.extend((value for value in row.v if value not in found) if row.v else [0])
    return [found]


def kept_beside_another(row):
    values, more = (value for value in row.v), 1
    return [[sum(values), sum(values), more]]


def kept_in_a_tuple(row):
    both = (value for value in row.v), 1
    return [[sum(both[0]), sum(both[0])]]


def kept_unless_false(row):
    values = (value for value in row.v) or [0]  # noqa: SIM222
    return [[sum(values), sum(values)]]


def kept_in_a_zip(row):
    values = zip((value for value in row.v), row.v)  # noqa: B905
    return [[a for a, _ in values], [b for _, b in values]]


def zipped(row):
    total = 0
    for a, b in zip((value + total for value in row.v), row.v[len(row.v) // 2 :]):  # noqa: B905
        total += a * b
    return [[total]]


def marked_by_its_loop(row):
    seen = [0] * 200
    for each in (value for value in row.v if not seen[value]):
        seen[each] = 1
    return [seen]


def counted_by_its_loop(row):
    seen = [[0] * 200]
    for each in (value for value in row.v if not seen[0][value]):
        seen[0][each] += 1
    return seen


def emptied_by_its_loop(row):
    left = [0, 3]
    for each in (value for value in row.v if value in left):
        left.remove(each)
    return [left]


def source_grown_by_its_loop(row):
    found = [1]
    for each in (at + value for at, value in enumerate(found)):
        if len(found) < len(row.v):
            found.append(each)
    return [found]


def through_a_function_in_its_loop(row):
    found = [1]

    def add(value):
        found.append(value)

    for each in (value for value in row.v if value not in found):
        add(each)
    return [found]


def by_another_name_in_its_loop(row):
    found = [1]
    other = found
    for each in (value for value in row.v if value not in found):
        other.append(each)
    return [other]


def summed_by_a_comprehension(row):
    total = 0
    return [[total := each for each in (value + total for value in row.v)]]  # noqa: F841


def with_a_witness(row):
    last = 0
    is_found = any((last := value) > 1 for value in row.v)
    return [[last if is_found else -1]]


def added_to_by_another_name(row):
    found = [1]
    other = found
    for each in (value for value in row.v if value not in found):
        other += [each]
    return [other]


def by_either_name(row):
    found, rest = [1], [1]
    for each in (value for value in row.v if value not in found):
        chosen = found if each > 1 else rest
        chosen.append(each)
    return [found]


def by_the_name_of_a_branch(row):
    found, rest = [1], [1]
    for each in (value for value in row.v if value not in found):
        chosen = found
        if each < 2:
            chosen = rest
        chosen.append(each)
    return [found]


def inner_source_written(row):
    lists = [[1, 2, 3]]
    for each in (value for value in lists[0]):
        lists[0][2] += each
    return lists


def sliced_source_written(row):
    cells = np.ones(4)
    for at, each in enumerate(value for value in cells[: len(row.v) % 4]):
        cells[at + 1] += each
    return [[cells[3]]]


def source_multiplied(row):
    cells, total = np.ones(2), 0.0
    for each in (value for value in cells):
        cells *= 2
        total += each
    return [[total]]


def written_through_a_view(row):
    cells = np.zeros((1, 1))
    for each in (value + cells[0, 0] for value in row.v):
        cells.ravel()[0] = each
    return [[cells[0, 0]]]


def filled_by_its_loop(row):
    cells = np.zeros(1)
    for each in (value + cells[0] for value in row.v):
        cells.fill(each)
    return [[cells[0]]]


def keyed_by_its_loop(row):
    seen, count = {0: 0}, 0
    for each in (value for value in row.v if value not in seen):
        count += seen.setdefault(each, 1)
    return [[count]]


def values_written(row):
    counts = {0: 1, 1: 1}
    for each in (value for value in counts.values()):
        counts[1] += each
    return [[counts[1]]]


@on_both
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (extended, r"found.extend.*\n.*append in a loop"),
        (added, r"found \+=.*\n.*append in a loop"),
        (through_a_closure, r"found.extend.*\n.*append in a loop"),
        (through_another, r"found.extend.*\n.*append in a loop"),
        (by_another_name, r"found.extend.*\n.*append in a loop"),
        (kept_or_not, r"values =.*\n.*write a list comprehension"),
        (seen_by_its_loop, r"for each.*\n.*do that work in the loop"),
        (summed_by_its_loop, r"for at.*\n.*do that work in the loop"),
        (read_twice, r"values =.*\n.*write a list comprehension"),
        *((each, r"found.extend.*\n.*append in a loop") for each in (from_itself, in_one_branch)),
        *(
            (each, "write a list comprehension")
            for each in (kept_beside_another, kept_in_a_tuple, kept_unless_false, kept_in_a_zip)
        ),
        *(
            (each, r"for .*\n.*do that work in the loop")
            for each in (
                zipped,
                marked_by_its_loop,
                counted_by_its_loop,
                emptied_by_its_loop,
                source_grown_by_its_loop,
                through_a_function_in_its_loop,
                by_another_name_in_its_loop,
                summed_by_a_comprehension,
                by_either_name,
                by_the_name_of_a_branch,
                inner_source_written,
                sliced_source_written,
                source_multiplied,
                written_through_a_view,
                filled_by_its_loop,
                keyed_by_its_loop,
                values_written,
            )
        ),
        (with_a_witness, r"is_found =.*\n.*a generator changes `last`; write a loop"),
        (added_to_by_another_name, "a loop changes `other`"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_generator_that_differs_from_its_list_is_refused(device, function, words):
    with pytest.raises(numba.TypingError, match=words):
        map_rows(function, TABLE, NESTED, device=device)


@on_both
def test_a_list_grows_by_a_generator_that_does_not_read_it(device):
    def grown(row):
        found, step = [1], 3
        found += (step + at for at in range(len(found) + len(row.v)))
        found.extend(step * at for at in range(2))
        total = sum(each for each in found)

        def size():
            return len(found)

        for each in (step * at for at in range(2)):
            found.append(each)
        return [found, [total, size()]]

    agrees(grown, TABLE, NESTED, device)


@on_both
def test_a_loop_may_change_what_a_finished_generator_read(device):
    def looped(row):
        least, total = 2, 1
        for _ in range(sum(value > least for value in row.v)):
            least += 1
        for each in list(value + total for value in row.v):  # noqa: C400
            total += each
        best = 1
        limit = best
        for each in (value for value in row.v if value >= limit):
            best = max(best, each)
        while any(value > least for value in row.v):
            least += 50
        return [[least, total, sum(value == best for value in row.v)]]

    agrees(looped, TABLE, NESTED, device)


@on_both
def test_a_copy_of_a_number_and_a_later_copy_of_a_list_are_not_shared(device):
    def levels(row):
        total = start = len(row.v)
        place = start
        for each in (value + start for value in row.v):
            place += each
            total += 1
        level = [1]
        for _ in range(2):
            following = [0]
            following.extend(each + 1 for each in level)
            level = following
        return [level, [place, total]]

    agrees(levels, TABLE, NESTED, device)


def test_a_loop_may_change_an_index_or_what_its_source_was_copied_from():
    def copied(row):
        cells, lists, end, total = np.ones(3, np.int64), [[1, 2], [3, 4]], 1, 0
        for each in (value for value in cells.copy()):
            cells[2] += each
        for each in (value for value in np.cumsum(cells)):
            cells *= 2
            total += each
        for each in (value for value in lists[end]):
            end -= 1
            total += each
        for each in (value for value in row.v[:end]):
            end += 1
            total += each
        other = cells
        other = np.zeros(1, np.int64)
        for each in (value + cells[0] for value in row.v):
            other[0] += each
        return total + other[0]

    agrees(copied, TABLE, pa.int64(), "cpu")


def test_an_assignment_in_a_comprehension_works_or_names_its_line():
    def positive(row):
        return sum([rest for value in row.v if (rest := value) > 2])

    # Python 3.12 and later make no closure for a comprehension.
    if sys.version_info >= (3, 12):
        agrees(positive, TABLE, pa.int64(), "cpu")
    else:
        with pytest.raises(numba.TypingError, match=r"return sum.*\n.*cell variable"):
            map_rows(positive, TABLE, "int64")


def test_a_field_may_have_the_name_of_a_lists_method():
    def weighted(row):
        total = 0
        for each in (value * row.pop for value in row.v):
            total += each + abs(row.pop)
        return total

    agrees(weighted, pa.table({"v": [[1, 2]], "pop": [-3]}), pa.int64(), "cpu")
