"""What the rewrites of Numba's IR share."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any


class Rewrite:
    # Numba and numba-cuda each have their own classes of IR.
    ir: Any
    # What `definitions` gave, for `callee`.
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

    def callee(self, value: Any) -> Any:
        """The global that an expression calls, if any."""
        loads = self.defined[value.func.name] if self.is_operation(value, "call") else ()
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
