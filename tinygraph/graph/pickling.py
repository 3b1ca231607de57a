"""Pickling and deep-copying graphs of any depth.

pickle recurses into a node's inputs. So a variable is written as a flat list of records, one for each of its
ancestors with inputs first: each record then refers only to records that pickle has already written. The list stops
at records that are written already, so that many variables of one graph cost no more than the graph.
"""

from typing import Any
from weakref import WeakValueDictionary

from tinygraph.graph.storage import Storage
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable


class _Record:
    """Stands for one variable. While a pickler remembers it, the variable gets no second record."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self.written = variable, False

    def __reduce__(self) -> tuple:
        variable = self.variable
        # A pickler asks only once, so a second request is another pickler's, which may lack the ancestors.
        ancestors = [_record(node) for node in toposort(variable.inputs)] if self.written else []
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
        return (
            _new,
            (type(variable), tuple(ancestors), tuple(map(_record, variable.inputs))),
            labels,
        )


_records: WeakValueDictionary[int, _Record] = WeakValueDictionary()


def _record(variable: Variable) -> _Record:
    return _records.get(id(variable)) or _records.setdefault(id(variable), _Record(variable))


def _new(
    kind: type[Variable], ancestors: tuple[Variable, ...], inputs: tuple[Variable, ...]
) -> Variable:
    variable = object.__new__(kind)
    variable.inputs = inputs
    return variable


def _last(variables: list[Variable]) -> Variable:
    return variables[-1]


def reduce_variable(variable: Variable) -> tuple[Any, ...]:
    unwritten = toposort(
        [variable],
        lambda node: () if id(node) in _records and _record(node).written else node.inputs,
    )
    return _last, ([_record(node) for node in unwritten],)


def copy_variable(variable: Variable) -> Variable:
    duplicate = _new(type(variable), (), variable.inputs)
    vars(duplicate).update(vars(variable), _evaluators={})
    if "_storage" in vars(variable):  # both start from one array, and neither will write to it
        vars(duplicate)["_storage"] = Storage(vars(variable)["_storage"].get(borrow=True))
    return duplicate
