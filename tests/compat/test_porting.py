"""What `port` brings in and reports, and what `run` says of trouble."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tinygraph.compat.numpy1 import classic_operation
from tinygraph.scripts import cli


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def port(capsys):
    def port(source, *options):
        """The ported source, and the report without its first and last lines."""
        Path("a.py").write_text(source)
        Path("a.py.orig").unlink(missing_ok=True)
        cli.main(["port", "a.py", "--write", *options])
        return Path("a.py").read_text(), capsys.readouterr().err.splitlines()[1:-1]

    return port


def python(*words, **environment):
    command, environment = [sys.executable, *words], os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def run(*words, **environment):
    return python("-m", "tinygraph", "run", *words, **environment)


PLAIN = """\
import math, numpy as np
rng = np.random.RandomState(0)
n = 10
data = np.array([[1, 2], [3, 4]]) + np.zeros((2, 2)) + rng.randn(2, 2) * np.sqrt(2.0 / n)
rows = np.asarray([rng.rand(3) for _ in xrange(n / 2)])
for i, (a, b) in enumerate(zip(rows, rows)):
    data[i % 2] = a[:2] - b[1:]
print 'mean', np.mean(data), rows.mean(), int(math.ceil(n / 3.0)), '%.3f' % data.sum()
"""


def test_a_script_that_needs_no_shim_gets_none(port):
    ported, report = port(PLAIN)
    assert "tinygraph" not in ported and "n // 2" in ported and report == []
    assert python("a.py").stdout == run("--python2", "a.py.orig").stdout != ""


def test_a_formatted_mean_needs_no_shim(port):
    source = "import numpy as np\ndef show(x):\n    print '%f %f' % (np.mean(x), x.mean())\n"
    assert port(source)[1] == []


def test_run_divides_a_setting_that_another_file_assigns():
    Path("settings.py").write_text("steps = 3\ndef half():\n    return steps / 2\n")
    Path("a.py").write_text("import settings\nsettings.steps = 3.0\nprint settings.half()\n")
    assert run("a.py").stdout == "1.5\n"


def test_a_file_that_is_ported_alone_still_runs_among_python2(port):
    Path("b.py").write_text("print 1\n")
    port("n = 7\nprint 'half', n / 2\n")
    assert run("a.py").stdout == "half 3\n"


def test_each_shim_is_reported_with_a_line_that_needs_it(port):
    source = "import numpy as np\ndef f(a, b):\n    return a / b\nprint 0.5\nnp.load('x')\n"
    assert port(source)[1] == [
        "a.py:3: needs the shim classic_divide",
        "a.py:4: needs the shim print",
        "a.py:5: needs the shim tinygraph.compat.old.numpy",
    ]


def test_thorough_shims_what_the_file_tells_nothing_of(port):
    source = "def pick(values, where):\n    return values[where]\n"
    assert port(source)[0] == source
    assert "classic_array(values)[where]" in port(source, "--thorough")[0]


@pytest.mark.parametrize("shown", ["[x.mean()]", "repr(x[0])", "f'{[x[0]]}'", "'%s' % {1: x[0]}"])
def test_a_ported_script_shows_numpys_scalars_as_run_does(port, shown):
    port(f"import numpy as np\nx = np.ones(2)\nprint({shown})\n")
    assert python("a.py").stdout.strip() in ("[1.0]", "1.0", "{1: 1.0}")


def test_port_lists_missing_methods_removed_names_and_libraries(port):
    source = """\
import pymc3, numpy as np, scipy.misc, theano, theano.tensor as T
x = T.vector()
x.label = 'own'
cost = (2 * x).sum().softmaxx()
x.label, x.tag, theano.shared(1).get_value().anything, scipy.misc.logsumexp, np.float
np.safe_eval, scipy.misc.lena
"""
    assert [line for line in port(source)[1] if "shim" not in line] == [
        "a.py:1: pymc3 needs Theano's internals, and does not run on tinygraph",
        "a.py:4: a variable has no attribute softmaxx in tinygraph",
        "a.py:6: numpy.safe_eval has been removed from numpy",
        "a.py:6: scipy.misc.lena has been removed from scipy",
    ]


def test_port_shows_progress_on_a_large_folder(capsys):
    for number in range(20):
        Path(f"m{number}.py").write_text("x = 1\n")
    assert cli.main(["port", "."]) == 0
    assert "file 10 of 20" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["print 'loaded'", "sizes = xrange(3)"])
def test_an_error_in_python2_elsewhere_on_the_path_names_the_flag(line):
    Path("elsewhere/nets").mkdir(parents=True)
    Path("elsewhere/nets/__init__.py").write_text(line)
    Path("a.py").write_text("import sys\nsys.path.append('elsewhere')\nimport nets\n")
    done = run("a.py")
    assert done.returncode == 1 and done.stderr.endswith("run with --python2\n")


def test_a_notebook_keeps_going_past_unfilled_exercises():
    cells = ["x = # your code", "raise NotImplementedError", "print 7 / 2"]
    stored = [{"cell_type": "code", "source": cell} for cell in cells]
    Path("a.ipynb").write_text(json.dumps({"cells": stored}))
    done = run("--keep-going", "a.ipynb")
    assert (done.returncode, done.stdout) == (1, "3\n")
    assert done.stderr.endswith("these cells failed: 1, 2\n")


def test_exec_on_a_functions_variable_stops_at_its_line_and_a_warning_names_its_own():
    Path("a.py").write_text(
        "import numpy as np\ndef f(a):\n    a / 0\n    exec 'a = 2'\n    return a\nf(np.ones(1))\n"
    )
    complaints = run("a.py").stderr
    assert "a.py:3: RuntimeWarning: divide by zero" in complaints
    assert 'a.py", line 4, in f' in complaints and "exec assigns a" in complaints


def test_scipys_functions_for_pictures_are_back():
    Path("a.py").write_text(
        "import numpy as np\nfrom scipy.misc import imread, imresize, imsave\n"
        "imsave('p.png', np.array([[0, .5], [1, 2]]))\n"
        "print(imread('p.png').tolist(), imresize(np.eye(4), .5).shape)\n"
    )
    assert run("a.py").stdout == "[[0, 64], [128, 255]] (2, 2)\n"


# As NumPy 1.16 gives them
@pytest.mark.parametrize(
    "a, b, dtype",
    [
        (np.ones(2, "float32"), np.float64(3), "float32"),
        (np.ones(2, "float32"), 1e100, "float64"),
        (np.ones(2, "float32"), 70000, "float64"),
        (np.ones(2, "int8"), np.int64(3), "int8"),
        (np.ones(2, "int8"), 200, "int16"),
        (np.ones(2, "uint8"), -1, "int16"),
        (np.ones(2, "uint8"), 0.5, "float64"),
        (np.array(3, "float32"), 2, "float64"),
        (np.float32(3), np.float32(3), "float32"),
    ],
)
def test_the_dtype_of_a_result(a, b, dtype):
    assert classic_operation(a, "+", b).dtype == classic_operation(b, "*", a).dtype == dtype
