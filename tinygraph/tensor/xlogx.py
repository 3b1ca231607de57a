"""x log y, taken as 0 where x is 0."""

from typing import Any

from tinygraph.graph.variable import Variable
from tinygraph.ops.scalar import eq, log, switch


def xlogy0(x: Any, y: Any) -> Variable:
    return switch(eq(x, 0), 0, x * log(y))


def xlogx(x: Any) -> Variable:
    return xlogy0(x, x)
