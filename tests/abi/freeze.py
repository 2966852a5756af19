"""Writes the interface and the stored files of the importable colxchg into its release's folder."""

import runpy
import shutil
from pathlib import Path

import colxchg
from interface import FACTS

folder = Path(__file__).parent / colxchg.__version__.rpartition(".")[0]
for file, facts in FACTS.items():
    (folder / file).write_text("".join(f"{fact}\n" for fact in sorted(set(facts()))))
headers = folder / "include" / "colxchg"
headers.mkdir(parents=True, exist_ok=True)
for name in "colxchg.h", "lookup.h", "results.h":
    shutil.copyfile(Path(colxchg.get_include(), "colxchg", name), headers / name)
runpy.run_path(folder / "client.py")["store"]()
