"""The order of Batches: its promises for random sources, its uniformity, and its saved states."""

import collections
import itertools
import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest
from batch_samples import DENSE, IDS, RAGGED, epoch, flat, numbered, write_files
from colxchg import Batches, from_arrow
from samples import client_of, on_each_device


def cuts(draw, total, count):
    """Sizes that add up to `total`, some of which are 0."""
    ends = sorted(draw.choice([0, total, *[draw.randint(0, total)] * 6]) for _ in range(count - 1))
    return [end - start for start, end in itertools.pairwise([0, *ends, total])]


def random_source(draw, kind, table, folder):
    if kind in (".parquet", ".arrow"):
        files = [cuts(draw, rows, draw.randint(1, 5)) for rows in cuts(draw, len(table), 4)]
        return write_files(folder, table, files, kind), {}
    chunks = table.to_batches(draw.randint(1, 90))
    if kind == "table":
        return pa.Table.from_batches(chunks, table.schema), {}
    return lambda: pa.RecordBatchReader.from_batches(table.schema, chunks), {"length": len(table)}


@on_each_device
@pytest.mark.parametrize("kind", ["table", ".parquet", ".arrow", "function"])
@pytest.mark.parametrize("seed", range(24))
def test_random_sources_keep_every_promise(tmp_path, device, kind, seed):
    draw = random.Random(f"{kind} {seed}")
    size, ranks = draw.choice([2, 3, 8, 32]), draw.choice([1, 1, 2, 3])
    rows = draw.choice([ranks * size * draw.randint(0, 4) + 3, size * 6, draw.randint(3, 400)])
    source, keywords = random_source(draw, kind, numbered(rows), tmp_path)
    encoder = draw.choice([None, IDS, DENSE, RAGGED])
    keywords |= {
        "shuffle": seed % 4 > 0,
        "seed": draw.getrandbits(64),
        "drop_last": draw.random() < 0.4,
        "world_size": ranks,
        "memory": None if seed % 3 == 0 else draw.choice([3000, 6000]),
    }

    def make(rank, device=device):
        return Batches(source, encoder, size, rank=rank, device=device, **keywords)

    loaders = [make(rank) for rank in range(ranks)]
    first, second = ([epoch(each) for each in loaders] for _ in range(2))
    steps = rows // (ranks * size) if keywords["drop_last"] else math.ceil(rows / ranks / size)
    for shares in first, second:
        assert [len(each) for each in (*shares, *loaders)] == [steps] * 2 * ranks
        lengths, ids = {len(batch) for batch in flat(shares)}, flat(flat(shares))
        assert lengths <= ({size} if keywords["drop_last"] else set(range(1, size + 1)))
        assert len(set(ids)) == len(ids)
        assert keywords["drop_last"] or sorted(ids) == list(range(rows))
        assert keywords["shuffle"] or ids == sorted(ids)
    if len(ids) > 20:
        assert (first != second) == keywords["shuffle"]

    rank, taken = draw.randrange(ranks), draw.randint(0, max(steps - 1, 0))
    stopped, resumed = make(rank, "cpu"), make(rank)
    assert epoch(stopped, taken) == first[rank][:taken]
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert [epoch(resumed), epoch(resumed)] == [first[rank][taken:], second[rank]]


@on_each_device
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("rows", [0, 5, 96, 301])
def test_a_stream_of_unknown_length_gives_its_rows_and_resumes(device, drop_last, rows):
    def make(chunk):
        def opener():
            return numbered(rows).to_reader(chunk)

        return Batches(
            opener, DENSE, 8, shuffle=True, drop_last=drop_last, memory=3000, device=device
        )

    batches = make(7)
    first, second = epoch(batches), epoch(batches)
    assert len(set(flat(first))) == len(flat(first)) == rows - rows % 8 * drop_last
    for taken in {0, min(1, len(first)), len(first) // 2, len(first)}:
        stopped, resumed = make(7), make(50)
        assert epoch(stopped, taken) == first[:taken]
        resumed.load_state_dict(stopped.state_dict())
        assert epoch(resumed) == (first[taken:] or second)


@on_each_device
@pytest.mark.parametrize("memory", [None, 4000])
def test_the_order_of_a_table_ignores_its_chunks_and_its_device(device, memory):
    table = numbered(700)
    chunked = from_arrow(pa.Table.from_batches(table.to_batches(33)), device=device)
    orders = [
        epoch(Batches(source, RAGGED, 16, shuffle=True, memory=memory, device=target))
        for source, target in ((table, "cpu"), (chunked, None), (chunked, "cpu"))
    ]
    assert orders[0] == orders[1] == orders[2]


def orders(rows, count, vary="epoch", **keywords):
    table = from_arrow(pa.table({"id": range(rows)}))
    batches = Batches(table, IDS, rows, shuffle=True, format="numpy", **keywords)
    for seed in range(count):
        if vary == "seed":
            batches = Batches(table, IDS, rows, shuffle=True, seed=seed, format="numpy")
        yield next(iter(batches))["id"]


def deviations(cells, count):
    """How many standard deviations Pearson's statistic lies from that of equally likely cells."""
    seen = np.array([*collections.Counter(cells).values()])
    expected = len(cells) / count
    statistic = ((seen - expected) ** 2 / expected).sum() + (count - len(seen)) * expected
    return abs(statistic - (count - 1)) / math.sqrt(2 * (count - 1))


def is_odd(order):
    cycles, unseen = 0, set(range(len(order)))
    while unseen:
        cycles, at = cycles + 1, next(iter(unseen))
        while at in unseen:
            unseen.remove(at)
            at = order[at]
    return (len(order) - cycles) % 2


def flaws(samples):
    """The tests of uniformity that some permutations of one length fail."""
    samples = np.array(samples)
    count, rows = samples.shape
    bins = min(rows, 16)
    gaps = (samples[:, 1:] - samples[:, :-1]) % rows
    tests = {
        "places": ((samples * bins // rows + bins * (np.arange(rows) * bins // rows)), bins**2),
        "neighbours": (gaps, rows - 1),
        "far pairs": ((samples[:, rows // 2 :] - samples[:, : rows - rows // 2]) % rows, rows - 1),
        "epochs": ((samples[1:] - samples[:-1]) % rows, rows),
        "parity": (np.array([is_odd(each.tolist()) for each in samples[:300]]), 2),
    }
    if rows < 6:
        tests = {"orders": (samples @ rows ** np.arange(rows), math.factorial(rows))}
    else:
        # Pairs that share both rows or both places are not independent.
        tests["far pairs"] = tests["far pairs"][0][:, : rows // 4], rows - 1
    assert count >= 300
    return {
        name
        for name, (cells, size) in tests.items()
        if deviations(cells.ravel().tolist(), size) > 6
    }


@pytest.mark.parametrize("vary", ["epoch", "seed"])
@pytest.mark.parametrize(("rows", "count"), [(3, 600), (5, 2400), (256, 600), (1200, 300)])
def test_the_shuffle_is_uniform(rows, count, vary):
    assert flaws(list(orders(rows, count, vary))) == set()


def test_those_tests_pass_a_true_shuffle_and_fail_weak_ones():
    draw = np.random.default_rng(0)
    places = np.arange(256)

    def feistel(rounds):
        high, low = divmod(places, 16)
        for _ in range(rounds):
            high, low = low, high ^ draw.integers(0, 16, 16)[low]
        return 16 * high + low

    def swaps(rows):
        order = list(range(rows))
        for at, other in enumerate(draw.integers(0, rows, rows)):
            order[at], order[other] = order[other], order[at]
        return order

    weak = {
        "neighbours": lambda: (places * (2 * draw.integers(128) + 1) + draw.integers(256)) % 256,
        "places": lambda: np.argsort(places + draw.uniform(0, 600, 256)),
        "parity": lambda: feistel(12),
        "far pairs": lambda: feistel(2),
        "orders": lambda: swaps(5),
    }
    assert flaws([draw.permutation(256) for _ in range(600)]) == set()
    for flaw, shuffle in weak.items():
        assert flaw in flaws([shuffle() for _ in range(2400 if flaw == "orders" else 600)])


def test_each_window_is_shuffled_uniformly_and_by_its_own_key():
    table = pa.table({"id": range(256 * 400)})
    batches = Batches(table.to_reader, IDS, 256, shuffle=True, memory=10_000, format="numpy")
    windows = [batch["id"] - 256 * number for number, batch in enumerate(batches)]
    assert sorted(windows[-1]) == list(range(256))
    assert flaws(windows) == set()


def test_any_block_is_as_likely_to_come_first(tmp_path):
    folder = write_files(tmp_path, pa.table({"id": range(64)}), [[8] * 4] * 2)
    batches = Batches(folder, IDS, 8, shuffle=True, memory=300, format="numpy")
    assert deviations([next(iter(batches))["id"][0] for _ in range(640)], 64) < 6


def test_rows_that_are_dropped_differ_between_epochs():
    for memory in None, 2000:
        batches = Batches(numbered(110), IDS, 20, shuffle=True, drop_last=True, memory=memory)
        assert len({n for _ in range(8) for n in flat(epoch(batches))}) == 110


@pytest.mark.parametrize(("rows", "size", "ranks"), [(3, 8, 4), (7, 1, 2)])
def test_ranks_that_cannot_take_equal_steps_are_refused(rows, size, ranks):
    with pytest.raises(BufferError, match="not empty; set drop_last"):
        Batches(numbered(rows), IDS, size, world_size=ranks)
    batches = Batches(numbered(rows), IDS, size, world_size=ranks, drop_last=True)
    assert len(epoch(batches)) == len(batches) == rows // ranks // size


def shuffled(**keywords):
    return Batches(numbered(40), IDS, 8, **{"shuffle": True} | keywords)


def test_epochs_follow_iterators_and_set_epoch():
    batches = shuffled()
    epochs = [epoch(batches) for _ in range(4)]
    batches.set_epoch(3)
    assert epoch(batches) == epochs[3]
    batches.set_epoch(0)
    iter(batches)
    assert epoch(batches, 2) == epochs[0][:2]
    one, other = iter(batches), iter(batches)
    assert [epoch(one, 1), epoch(other), epoch(one)] == [epochs[1][:1], epochs[2], epochs[1][1:]]
    assert (batches.state_dict()["epoch"], batches.state_dict()["batch"]) == (3, 0)


def test_a_state_at_the_last_batch_goes_on_with_the_next_epoch_unless_its_own_is_set():
    batches, resumed = shuffled(), shuffled()
    first = epoch(batches, 5)
    at_end, second = batches.state_dict(), epoch(batches)
    resumed.load_state_dict(at_end)
    assert epoch(resumed) == second
    for number, expected in (0, []), (1, second):
        resumed.load_state_dict(at_end)
        resumed.set_epoch(number)
        assert epoch(resumed) == expected
    resumed.load_state_dict(at_end | {"batch": 2})
    resumed.set_epoch(0)
    assert epoch(resumed) == first[2:]


def test_one_ranks_state_serves_all():
    ranks = [shuffled(rank=rank, world_size=2, memory=600) for rank in (0, 1)]
    epoch(ranks[0], 1)
    expected = epoch(ranks[1])[1:]
    ranks[1].load_state_dict(ranks[0].state_dict())
    assert epoch(ranks[1]) == expected


def test_one_ranks_state_serves_a_stream_whose_rows_grow():
    table = pa.table({"id": range(1000), "w": ["a"] * 500 + ["b" * 60] * 500})
    keywords = {"shuffle": True, "length": 1000, "world_size": 2, "memory": 4000}
    ranks = [Batches(lambda: table.to_reader(70), None, 10, rank=at, **keywords) for at in (0, 1)]
    seen = [batch for each in ranks for batch in itertools.islice(each, 25)]
    saved = ranks[0].state_dict()
    for each in ranks:
        each.load_state_dict(saved)
        seen += each
    assert sorted(flat(batch["id"] for batch in seen)) == list(range(1000))


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_state_of_files_in_another_order_is_refused(tmp_path, shuffle):
    files = sorted(write_files(tmp_path, numbered(100), [[30], [70]]).iterdir())
    saved = Batches(files, IDS, 10, shuffle=shuffle).state_dict()
    with pytest.raises(ValueError, match="in another order"):
        Batches(files[::-1], IDS, 10, shuffle=shuffle).load_state_dict(saved)


def test_a_state_keeps_its_windows_when_there_is_more_memory():
    small, large = shuffled(memory=600), shuffled()
    expected = epoch(small)
    small.set_epoch(0)
    epoch(small, 1)
    large.load_state_dict(small.state_dict())
    assert epoch(large) == expected[1:]
    with pytest.raises(ValueError, match="state has memory 2147483648, and these batches 600"):
        small.load_state_dict(large.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({name: 9}, f"has {name} 9") for name in ("rows", "batch_size", "seed", "world_size")),
        ({"shuffle": 0}, "has shuffle 0"),
        ({"drop_last": 1}, "has drop_last 1"),
        ({"version": 2}, "version 2"),
        ({"batch": 6}, "batch is 6"),
        ({"epoch": -1}, "epoch is -1"),
        ({"window_rows": -2}, "window_rows is -2"),
        ({"window_rows": 0, "batch": 1}, "batch is 1"),
        ({"block_digest": 5}, "other blocks"),
        ({"batch": "3"}, "no state of Batches"),
        ({"epoch": 2**70}, "no state of Batches"),
    ],
)
def test_a_state_of_other_batches_is_refused_and_changes_nothing(change, message):
    batches = shuffled(memory=600)
    with pytest.raises(ValueError, match=message):
        batches.load_state_dict(batches.state_dict() | change)
    assert epoch(batches) == epoch(shuffled(memory=600))


@on_each_device
def test_states_of_version_1_resume_in_their_order(device):
    client_of("0.2").resume_states(device)
