"""The conformance cases one by one, under whatever settings are in force.

for name in CASES:      # "core.dot", ...
    check_case(name)
"""

import json
import runpy
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import tinygraph.compat

FOLDER = Path(__file__).with_name("conformance")
EXPECTED = {
    path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("expected/*.json"))
}
CASES = [f"{group}.{name}" for group, names in EXPECTED.items() for name in names]

run_case = runpy.run_path(str(FOLDER / "run.py"))["run_case"]


@contextmanager
def settings_restored():
    """Afterwards `tinygraph.config` is as it was, and so is the meaning of `import theano`."""

    def aliases():
        return {name: module for name, module in sys.modules.items() if name.startswith("theano")}

    before, finders = aliases(), list(sys.meta_path)
    try:
        with patch.dict(vars(tinygraph.config)):
            yield
    finally:
        for name in aliases():
            del sys.modules[name]
        sys.modules.update(before)
        sys.meta_path[:] = [
            finder
            for finder in sys.meta_path
            if finder in finders or not finder.__module__.startswith("tinygraph.compat")
        ]


@contextmanager
def as_theano():
    with settings_restored(), patch.object(sys, "path", [str(FOLDER), *sys.path]):
        tinygraph.compat.install()
        yield


@cache
def cases_of(group):
    source, names = FOLDER / "cases" / f"{group}.py", {"__name__": f"cases.{group}"}
    with as_theano():
        exec(compile(source.read_text(), source, "exec"), names)
    return {
        name.removeprefix("case_"): case for name, case in names.items() if name.startswith("case_")
    }


def check_case(full_name):
    """Raise unless the case gives Theano's recorded results, at both values of floatX."""
    group, name = full_name.split(".")
    with as_theano():
        failure = run_case(cases_of(group)[name], EXPECTED[group][name], record=False)
    assert failure is None, f"{full_name} {failure}"
