"""Turns Numba's account of a failed compile into the user's line and its cause."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import traceback
from collections.abc import Iterator
from types import CodeType

import numba
from numba.core import errors

_LIBRARY_FILE = re.compile(r"[/\\](numba|numba_cuda|_numba)[/\\]")
_PLACE = re.compile(r"^\s*During: .* at (\S.*) \((\d+)\)$", re.M)
_CALL = re.compile(r"No implementation of function.*?>>> ([^\n]*)", re.S)
_FAILURES = errors.NumbaError, errors.UnsupportedBytecodeError, AssertionError, NotImplementedError
_NAMES = {
    r"\x1b\[\d*m": "",
    r"colxchg\.Struct\(\w+, \d+\)": "record",
    r"colxchg\.(Items|Rows)\([\w, ]+\)": "view",
    r"colxchg\.Bytes|unicode_type": "text",
    r"colxchg\.List": "list",
    r", \.\.\.\)": ")",
    r"colxchg\.": "",
    r"LiteralStrKey\[Dict\]\(.*\)": "a dict",
    r"OptionalType": "optional",
}
_ADVICE = (
    "A row function may use numbers, math, tuples, comprehensions, and lists with append and "
    "extend. It returns a record as a tuple, and a list as a list: not as a dict, an array or by "
    "yield."
)


def _cause(text: str) -> str:
    for pattern, name in _NAMES.items():
        text = re.sub(pattern, name, text)
    # Numba reports an error that typing raised within its list of the candidates.
    own = re.findall(r"^\s*TypingError: ((?:the |a list |several ).*)", text, re.M)
    lines = (line.strip() for line in text.splitlines())
    first = next(line for line in lines if line and not line.startswith("Failed in "))
    if own:
        return str(own[0])
    call = _CALL.search(text) if first.startswith("No implementation") else None
    first = f"{call[1]} is not supported" if call else first
    is_own = first.startswith(("the ", "a list ", "a loop ", "a generator ", "several ", "`"))
    return first if is_own else f"{first}\n{_ADVICE}"


@contextlib.contextmanager
def naming_lines(code: CodeType) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        text, own = str(error), getattr(error, "loc", None)
        # Some of Numba's overloads refuse a type by a failed assertion.
        text = "a call does not take these types" if isinstance(error, AssertionError) else text
        places = [
            (path, int(line)) for path, line in _PLACE.findall(re.sub(r"\x1b\[\d*m", "", text))
        ]
        # numba-cuda adds no place to Numba's errors, but the steps that it was typing have one.
        steps = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        for each in own, *(getattr(step, "loc", None) for step in reversed(steps)):
            places += [(each.filename, each.line)] if each and getattr(each, "line", None) else []
        usable = (place for place in places if not _LIBRARY_FILE.search(place[0]))
        path, line = next(usable, (code.co_filename, code.co_firstlineno))
        source = linecache.getline(path, line).strip()
        where = f"{os.path.basename(path)}, line {line}" + f": {source}" * bool(source)
        kind = type(error) if type(error) is errors.UnsupportedError else numba.TypingError
        raise kind(f"the row function does not compile at {where}\n{_cause(text)}") from None
