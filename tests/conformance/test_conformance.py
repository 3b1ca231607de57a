import sys

import pytest
from conformance_cases import CASES, EXPECTED, FOLDER, cases_of, check_case

import tinygraph


@pytest.mark.parametrize("name", CASES)
def test_case_gives_what_theano_gave(name):
    check_case(name)


def test_every_case_has_a_recorded_result():
    written = {path.stem: set(cases_of(path.stem)) for path in FOLDER.glob("cases/*.py")}
    assert written == {group: set(names) for group, names in EXPECTED.items()}


def test_a_case_leaves_no_alias_and_no_setting_behind():
    before = repr(tinygraph.config), list(sys.meta_path)
    check_case(CASES[0])
    assert (repr(tinygraph.config), sys.meta_path) == before
    assert "theano" not in sys.modules
