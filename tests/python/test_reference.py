"""The Python reference is made from today's docstrings, and leaves no public name out."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import colxchg
import pytest

pytest.importorskip("numba")
SCRIPT = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "docs" / "make_reference.py"))


def test_the_page_is_current():
    assert SCRIPT.PAGE.read_text() == SCRIPT.reference(), "run docs/make_reference.py"


def test_every_public_name_is_on_the_page():
    listed = " ".join(SCRIPT.SECTIONS.values()).split()
    public = [*colxchg.__all__, *(f"numba.{name}" for name in colxchg.numba.__all__)]
    constants = [name for name in public if f"`{name}` is" in colxchg.__doc__]
    assert sorted(listed + constants) == sorted(public)


@pytest.mark.parametrize("member", [colxchg.to_matrix, colxchg.Column.take, colxchg.Column.shape])
def test_a_name_without_a_docstring_is_refused(member, monkeypatch):
    monkeypatch.setattr(member, "__doc__", None)
    with pytest.raises(ValueError, match="has no docstring"):
        SCRIPT.reference()
