"""The mass of every pair of good muons of opposite charge: python muon_pairs.py [DEVICE]

The same function takes PyArrow's, Polars' and Awkward's columns on the CPU, and cuDF's on its GPU.
"""

import math
import sys
from typing import Any

import colxchg.numba
import pyarrow as pa
from dimuon import EVENTS, MUON


def mass(a: Any, b: Any) -> float:
    return math.sqrt(2 * a.pt * b.pt * (math.cosh(a.eta - b.eta) - math.cos(a.phi - b.phi)))


def pair_masses(muons: Any, least_pt: float) -> list[float] | None:
    if muons is None:
        return None
    good = [muon for muon in muons if muon.pt > least_pt and abs(muon.eta) < 2.1]
    return [mass(a, b) for i, a in enumerate(good) for b in good[i + 1 :] if a.charge != b.charge]


MASSES = pa.list_(pa.float32())

if __name__ == "__main__":
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    events = pa.array(EVENTS, pa.list_(MUON))
    for masses in colxchg.numba.map_rows(pair_masses, events, MASSES, args=(8.0,), device=device):
        print(masses and [round(each, 1) for each in masses])
