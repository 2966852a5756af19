"""Settings that must be made before any peer is imported."""

import os

# JAX would otherwise take most of the GPU's memory from the other peers.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
