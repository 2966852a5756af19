"""The public interface, as facts that stay true when it grows compatibly."""

import inspect
import os
import re
import subprocess
from pathlib import Path

import cffi
import colxchg
import colxchg.numba

# The headers of inline accessors, each with the first name that it declares.
_INLINE_HEADERS = {"lookup.h": "COLXCHG_LOOKUP_VERSION", "results.h": "COLXCHG_MAX_LEVELS"}


def _inline_headers():
    """Their declarations, and the signatures of their accessors."""
    folder = colxchg.get_include()
    command = [os.environ.get("CC", "cc"), "-std=c99", "-E", "-P", "-I", folder]
    text = subprocess.check_output([*command, Path(folder, "colxchg", "results.h")], text=True)
    parts = [text[text.index(f"enum {{ {name}") :] for name in _INLINE_HEADERS.values()]
    accessors = re.findall(r"static inline ([^{]*?) \{", parts[0])
    declarations = "".join(part[: part.index("static inline")] for part in parts)
    return declarations, [" ".join(each.split()) for each in accessors]


def c_facts():
    """Exported symbols, signatures, constants and the places of fields."""
    ffi = cffi.FFI()
    declarations, accessors = _inline_headers()
    ffi.cdef(colxchg.get_cdef() + declarations)
    yield from (accessor for accessor in accessors if "colxchg_detail_" not in accessor)
    library = ffi.dlopen(colxchg.get_library())
    command = ["nm", "--dynamic", "--defined-only", colxchg.get_library()]
    for name, version in re.findall(
        r" T (\w+)@+(\S+)", subprocess.check_output(command, text=True)
    ):
        yield f"{name}@{version} {ffi.typeof(getattr(library, name)).cname}"
    for name in dir(library):
        if name.startswith("COLXCHG_") and not name.startswith("COLXCHG_VERSION_"):
            yield f"{name} = {getattr(library, name)}"
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if name.startswith("colxchg_") and kind.kind == "struct" and kind.fields:
            yield from (f"{name}.{key} at {at.offset} {at.type.cname}" for key, at in kind.fields)
            if kind.fields[0][0] != "size":
                yield f"{name} has {ffi.sizeof(kind)} bytes"


def _member_facts(name, member):
    if not callable(member) or isinstance(member, type) and not inspect.isfunction(member.__init__):
        yield name
        return
    parameters = [
        each for key, each in inspect.signature(member).parameters.items() if key != "self"
    ]
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"{name} needs ({', '.join(required)})"
    # A parameter may become optional, and a call that passes it then still works.
    for count, each in enumerate(parameters, 1):
        if each.kind is each.POSITIONAL_OR_KEYWORD and each.default is not each.empty:
            yield f"{name} needs ({', '.join(given.name for given in parameters[:count])})"
            yield f"{name} takes {each.name}="
    for position, each in enumerate(parameters):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {each.name} at {position}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            default = "" if each.default is each.empty else repr(each.default)
            yield f"{name} takes {each.name}={default}"


def python_facts():
    """Names, and the places, keywords and defaults of parameters."""
    for module in colxchg, colxchg.numba:
        for name in module.__all__:
            yield from _member_facts(f"{module.__name__}.{name}", getattr(module, name))
    members = (getattr(colxchg, name) for name in colxchg.__all__)
    for owner in filter(inspect.isclass, members):
        for name in vars(owner):
            if re.match(r"__(arrow|dlpack|array|len|iter|next|getitem|contains|enter)", name):
                yield f"{owner.__name__}.{name}"
            elif name == "__call__" or not name.startswith("_"):
                yield from _member_facts(f"{owner.__name__}.{name}", getattr(owner, name))


FACTS = {"c.txt": c_facts, "python.txt": python_facts}
