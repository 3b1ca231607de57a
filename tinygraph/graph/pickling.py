"""Pickling and deep-copying graphs of any depth.

pickle recurses into a node's inputs, and a deep graph would overflow Python's stack. So a variable
is written as a flat list of *records*, one for each node that it depends on, with inputs first.
Each record then refers only to records that pickle has already written, and nothing goes deep.

The list stops at records that are written already, so that many variables of one graph cost no
more than the graph.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from tinygraph.graph.storage import Storage
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.pickles import Picklable


class _Record(Picklable):
    """Stands for one variable. While a pickler remembers it, the variable gets no second record."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self.written = variable, False

    def __reduce__(self) -> tuple:
        variable = self.variable
        ancestors = []
        if self.written:
            # A pickler asks only once. So this is another pickler, which lacks the earlier records.
            ancestors = [_record(node) for node in toposort(variable.inputs)]
        for ancestor in ancestors:
            ancestor.written = False
        self.written = True
        labels = {
            key: value
            for key, value in vars(variable).items()
            if key not in ("inputs", "_evaluators")
        }
        labels["origin"] = variable.origin._replace(source=None, companions=())
        if "_storage" in labels:
            labels["_storage"] = labels["_storage"].get(borrow=True)
        inputs = tuple(_record(x) for x in variable.inputs)
        return _new, (type(variable), tuple(ancestors), inputs), labels


_records: WeakValueDictionary[int, _Record] = WeakValueDictionary()


def _record(variable: Variable) -> _Record:
    record = _records.get(id(variable))
    if record is None:
        record = _records[id(variable)] = _Record(variable)
    return record


def _new(
    kind: type[Variable], ancestors: tuple[Variable, ...], inputs: tuple[Variable, ...]
) -> Variable:
    """`ancestors` is passed only to make pickle write those records before this one."""
    variable = object.__new__(kind)
    variable.inputs = inputs
    return variable


def _last(variables: list[Variable]) -> Variable:
    return variables[-1]


def reduce_variable(variable: Variable) -> tuple[Any, ...]:
    """For `Variable.__reduce__`: the variable is the last of a list of records."""

    def inputs_unless_written(node: Variable) -> Sequence[Variable]:
        is_written = id(node) in _records and _record(node).written
        return () if is_written else node.inputs

    unwritten = toposort([variable], inputs_unless_written)
    return _last, ([_record(node) for node in unwritten],)


def copy_variable(variable: Variable) -> Variable:
    """For `copy.copy`: a new node with the same op and inputs."""
    duplicate = _new(type(variable), (), variable.inputs)
    vars(duplicate).update(vars(variable), _evaluators={})
    if "_storage" in vars(variable):  # both start from one array, and neither will write to it
        vars(duplicate)["_storage"] = Storage(vars(variable)["_storage"].get(borrow=True))
    return duplicate
