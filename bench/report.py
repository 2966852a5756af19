"""Tables of ratios, by case and by family."""

from __future__ import annotations

from statistics import geometric_mean

# For each case's name, each contender's ratio to the plain copy. A contender that cannot express a
# case is missing from it.
Results = dict[str, dict[str, float]]


def contenders(results: Results) -> list[str]:
    return list(dict.fromkeys(name for ratios in results.values() for name in ratios))


def print_case(name: str, ratios: dict[str, float]) -> None:
    cells = "  ".join(f"{contender} {ratio:.2f}" for contender, ratio in ratios.items())
    print(f"{name:42} {cells}", flush=True)


def families(results: Results) -> dict[str, list[dict[str, float]]]:
    """The cases by family. `listed` is all but the random ones."""
    groups: dict[str, list[dict[str, float]]] = {}
    for name, ratios in results.items():
        groups.setdefault(name.partition("/")[0], []).append(ratios)
    drawn = groups.pop("random", [])
    groups["listed"] = [ratios for group in groups.values() for ratios in group]
    groups["random"] = drawn
    return {family: group for family, group in groups.items() if group}


def print_summary(results: Results) -> None:
    """A Markdown table of geometric means, each with its worst case in brackets."""
    names = contenders(results)
    print("\n| Family | Cases | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 2) + "|")
    for family, group in families(results).items():
        columns = [[ratios[name] for ratios in group if name in ratios] for name in names]
        cells = [f"{geometric_mean(c):.3f} ({min(c):.2f})" if c else "" for c in columns]
        print(f"| {family} | {len(group)} | " + " | ".join(cells) + " |")


def print_losses(results: Results, margin: float) -> None:
    """The cases in which colxchg is behind a peer by more than the margin."""
    losses = [
        f"{name}: {ratios['colxchg']:.2f} against {peer} {ratio:.2f}"
        for name, ratios in results.items()
        for peer, ratio in ratios.items()
        if ratios["colxchg"] < (1 - margin) * ratio
    ]
    print(f"\nMore than {margin:.0%} behind a peer: {len(losses)}", *losses, sep="\n  ")
