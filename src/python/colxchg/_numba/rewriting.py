"""What the rewrites of Numba's IR share."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator
from typing import Any

# Numba's names for a value that stays on Python's stack across a branch, and for one that an
# inlined closure reads from the function around it.
_STACKED = re.compile(r"(\$|_v)(phi\d+[._]\d+|\d+load_deref)")


class Rewrite:
    # Numba and numba-cuda each have their own classes of IR.
    ir: Any
    # What `definitions` gave, for `origin` and `callee`.
    defined: dict[str, list[Any]]

    def call(
        self, block: Any, function: Any, args: list[Any], loc: Any, keywords: Any = ()
    ) -> tuple[Any, Any]:
        """The statement that loads a function, and the call of it."""
        ir, name = self.ir, block.scope.redefine("$colxchg", loc)
        load = ir.Assign(ir.Global("colxchg", function, loc), name, loc)
        return load, ir.Expr.call(name, args, keywords, loc)

    def is_operation(self, value: Any, name: str) -> bool:
        return isinstance(value, self.ir.Expr) and value.op == name

    def origin(self, variable: Any) -> Any:
        """The one variable of which a value on the stack is a copy, or else the variable itself."""
        sources, waiting, seen = [], [variable], {variable.name}
        while waiting:
            each = waiting.pop()
            values = self.defined[each.name]
            if _STACKED.search(each.name) and all(isinstance(v, self.ir.Var) for v in values):
                waiting += {
                    value.name: value for value in values if value.name not in seen
                }.values()
                seen |= {value.name for value in values}
            else:
                sources.append(each)
        return sources[0] if len(sources) == 1 else variable

    def callee(self, value: Any) -> Any:
        """The global that an expression calls, if any."""
        if not self.is_operation(value, "call"):
            return None
        loads = self.defined[self.origin(value.func).name]
        return next((each.value for each in loads if isinstance(each, self.ir.Global)), None)

    def variables_read(self, step: Any) -> list[Any]:
        read = step.value if isinstance(step, self.ir.Assign) else step
        if isinstance(read, self.ir.Var):
            return [read]
        return list(read.list_vars()) if isinstance(read, self.ir.Inst) else []

    def names_read(self, step: Any) -> set[str]:
        return {each.name for each in self.variables_read(step)}

    def assignments(self, function: Any) -> Iterator[Any]:
        for block in function.blocks.values():
            yield from block.find_insts(self.ir.Assign)

    def definitions(self, function: Any) -> dict[str, list[Any]]:
        """All that is assigned to each variable."""
        found = collections.defaultdict(list)
        for step in self.assignments(function):
            found[step.target.name].append(step.value)
        return found
