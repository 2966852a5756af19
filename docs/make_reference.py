"""Writes reference.md from the docstrings of the colxchg that can be imported."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import colxchg
import colxchg.numba
from colxchg._encoder_outputs import Output

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Python reference

<!-- make_reference.py writes this page from the docstrings. -->

[The Python package](python.md#arguments-and-exceptions) gives the values of `device`, `copy`,
`stream` and `allocator`, and the exceptions, which all these calls share.
"""
SECTIONS = {
    "Importing": "from_dlpack from_arrow Stream",
    "Columns": "Column Explanation",
    "Building": "from_children from_chunks from_jagged from_codes",
    "Copies and casts": "copy prepare_copy",
    "Matrices and lists": "to_matrix to_matrix_mask categories from_matrix to_padded from_padded "
    "to_jagged",
    "Encoders and batches": "Encoder Matrix Tensor Padded Jagged Batches",
    "Row functions": "numba.map_rows numba.cuda_extension",
    "The process": "device_count nvrtc_version add_nvrtc_directory cache_directory counters trim "
    "thread_count set_thread_count set_consumer_guessing get_include get_library get_cdef",
}
_PARAMETERS = re.compile(r"^([a-z_0-9]+(?:, [a-z_0-9]+)*): ", re.MULTILINE)
_PROTOCOLS = re.compile(r"__(call|getitem|contains|iter|array|dlpack|(arrow|cuda)_\w+)__")


def as_markdown(docstring: str) -> str:
    """A line such as `name: text`, with the indented lines after it, becomes an item of a list."""
    text = _PARAMETERS.sub(lambda found: f"- `{found[1].replace(', ', '`, `')}`: ", docstring)
    text = re.sub(r"(?<![`\w.])(__\w+__|<[\w/.]+>)(?!`)", r"`\1`", text)
    return text.replace("\n    ", "\n  ")


def call_of(name: str, member: Any) -> str:
    """Its signature, without annotations."""
    parameters = [
        each.replace(annotation=each.empty)
        for key, each in inspect.signature(member).parameters.items()
        if key != "self"
    ]
    signature = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    return name + re.sub(r"<class '[\w.]+'>", "...", signature)


def docstring_of(name: str, member: Any) -> str:
    if not member.__doc__:
        raise ValueError(f"{name} has no docstring")
    return inspect.cleandoc(member.__doc__)


def members_of(owner: type) -> Iterator[str]:
    for key, member in vars(owner).items():
        is_described = inspect.isroutine(member) or inspect.isdatadescriptor(member)
        if is_described and (not key.startswith("_") or _PROTOCOLS.fullmatch(key)):
            name, member = f"{owner.__name__}.{key}", getattr(owner, key)
            title = call_of(name, member) if callable(member) else name
            yield f"**`{title}`**\n\n{as_markdown(docstring_of(name, member))}\n"


def entry(name: str) -> Iterator[str]:
    module, _, key = f"colxchg.{name}".rpartition(".")
    member = getattr(colxchg.numba if module == "colxchg.numba" else colxchg, key)
    docstring = docstring_of(name, member)
    yield f"### {name}\n"
    if callable(member) and member not in (colxchg.Column, colxchg.Explanation):
        yield f"**`{call_of(f'colxchg.{name}', member)}`**\n"
    shared = inspect.cleandoc(Output.__doc__ or "")
    if member is not colxchg.Matrix:
        docstring = docstring.replace(shared, "Its other keywords are those of [Matrix](#matrix).")
    yield f"{as_markdown(docstring)}\n"
    if inspect.isclass(member) and not issubclass(member, tuple):
        yield from members_of(member)


def reference() -> str:
    parts = [INTRODUCTION, f"{docstring_of('colxchg', colxchg)}\n"]
    for heading, names in SECTIONS.items():
        parts.append(f"## {heading}\n")
        parts += (part for name in names.split() for part in entry(name))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference())
