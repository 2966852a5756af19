"""The Numba extension behind `colxchg.numba`: types, data models, lowering and launches."""
