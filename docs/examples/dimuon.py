"""The mass of each event's pair of muons, from PyArrow, on the CPU or on the device named."""

import math
import sys
from typing import Any

import colxchg.numba
import pyarrow as pa


def dimuon_mass(muons: Any) -> float | None:
    """Null unless the event has exactly two muons, of opposite charge."""
    if muons is None or len(muons) != 2:
        return None
    a, b = muons[0], muons[1]
    if a.charge == b.charge:
        return None
    return math.sqrt(2 * a.pt * b.pt * (math.cosh(a.eta - b.eta) - math.cos(a.phi - b.phi)))


MUON = pa.struct(
    {"pt": pa.float32(), "eta": pa.float32(), "phi": pa.float32(), "charge": pa.int32()}
)
EVENTS = [
    [(45.0, 0.5, 0.25, 1), (40.0, -0.25, 3.0, -1)],
    [],
    None,
    [(20.0, 1.0, 1.0, 1), (30.0, 0.0, 2.0, 1)],
    [(10.0, 2.0, -1.0, -1), (5.0, 1.5, -0.5, 1)],
]

if __name__ == "__main__":
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    events = colxchg.from_arrow(pa.array(EVENTS, pa.list_(MUON)), device=device)
    for mass in colxchg.numba.map_rows(dimuon_mass, events, "float32"):
        print("null" if mass is None else f"{mass:.3f}")
