"""`tinygraph run` and `tinygraph port`, as a user calls them."""

import os
import subprocess
import sys

import pytest

from tinygraph.scripts import cli

OLD = {
    "main.py": """\
'''A model.'''
import os
os.environ['THEANO_FLAGS'] = 'floatX=float32'
import numpy, theano.tensor
from theano.tensor.signal import downsample
from theano import (function,
                    grad)
import parts.first
x = theano.tensor.scalar()  # stays
print x.dtype, function([x], grad(x ** 2, x))(parts.first.half), numpy.float(1)
""",
    "parts/__init__.py": "",
    "parts/first.py": "import second, deep.third\nfrom second import seven\nhalf = seven / deep.third.two\n",
    "parts/second.py": "seven = 7\n",
    "parts/deep/__init__.py": "",
    "parts/deep/third.py": "two = 2\n",
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    monkeypatch.chdir(tmp_path)
    return write


def python(words):
    return subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)


def run(words):
    return python(f"-m tinygraph run {words}")


def test_a_script_gets_its_name_arguments_settings_and_exit_status(write):
    write(
        {
            "code/a.py": "import os, sys, b\nos.environ['THEANO_FLAGS'] = 'floatX=float64'\nimport theano\n"
            "print(__name__, sys.argv, theano.config.floatX, b.half)\nsys.exit(5)",
            "code/b.py": "half = 1/2",
        }
    )
    done = run("--floatX float32 code/a.py --python2 -h")
    assert (done.returncode, done.stdout) == (
        5,
        "__main__ ['code/a.py', '--python2', '-h'] float32 0.5\n",
    )
    assert "as Python 3" in done.stderr


def test_the_folder_decides_but_libraries_and_python3_keep_their_meaning(write):
    write(
        {
            "a.py": "import sys\nsys.path += ['more', 'site']\nimport b, new, library\n"
            "print([1 / 2, b.half, new.half, library.half])",
            "old.py": "print 1",
            "more/b.py": "half = 1 / 2",
            "new.py": "half: float = 1 / 2",
            "site/library.py": "half = 1 / 2",
            "site/library-1.dist-info/METADATA": "",
        }
    )
    done = run("a.py")
    assert done.stdout == "[0, 0, 0.5, 0.5]\n" and "as Python 2, since old.py line 1" in done.stderr
    assert run("--python3 a.py").stdout == "[0.5, 0.5, 0.5, 0.5]\n"


def test_a_script_that_tries_to_switch_to_a_gpu_stays_on_the_cpu_also_once_ported(write):
    write(
        {
            "a.py": "import theano\ntry: theano.config.device = 'gpu'\nexcept Exception: print theano.config.device\n"
        }
    )
    assert run("a.py").stdout == "cpu\n"
    assert cli.main(["port", "a.py", "--write"]) == 0 and python("a.py").stdout == "cpu\n"


def test_a_traceback_shows_the_lines_of_the_user(write):
    write(
        {
            "a.py": "print 1\nimport b\n",
            "b.py": "print 1 / 2\n\nfrom theano.tensor import sigmoidd\n",
        }
    )
    done = run("a.py")
    frames = [
        line.rpartition(os.sep)[2] for line in done.stderr.splitlines() if line.startswith("  File")
    ]
    assert done.returncode == 1 and frames[:2] == [
        'a.py", line 2, in <module>',
        'b.py", line 3, in <module>',
    ]
    assert "the nearest is tinygraph.tensor.nnet.sigmoid" in done.stderr


@pytest.mark.parametrize(
    "words, cause",
    [
        ("run absent.py", "No such file"),
        ("run --device tpu a.py", "device must be"),
        ("run latin.py", "encoding"),
        ("port absent.py", "does not exist"),
    ],
)
def test_refusals(write, capsys, words, cause):
    write({"a.py": "", "latin.py": b"# caf\xe9\n"})
    assert cli.main(words.split()) == 2
    assert cause in capsys.readouterr().err


def test_a_ported_folder_prints_what_the_runner_printed(write, tmp_path, capsys):
    write(OLD)
    assert run("main.py").stdout == "float32 6.0 1.0\n"
    assert cli.main(["port", "."]) == 0
    assert "+from tinygraph import function, grad\n" in capsys.readouterr().out
    files = tmp_path.rglob("*.py*")
    assert {path.relative_to(tmp_path).as_posix(): path.read_text() for path in files} == OLD

    assert cli.main(["port", ".", "--write"]) == 0
    assert (tmp_path / "main.py.orig").read_text() == OLD["main.py"]
    assert "# stays" in (tmp_path / "main.py").read_text()
    assert python("main.py").stdout == "float32 6.0 1.0\n"
    capsys.readouterr()
    assert cli.main(["port", "."]) == 0 and capsys.readouterr().out == ""


def test_port_lists_what_is_unsupported_or_broken_by_file_and_line(write, capsys):
    write(
        {
            "a.py": "print 1 / 2\nimport theano.tensor as T\nfrom theano import typed_list\nT.nnet.sigmoidd(T.dot)\n",
            "b.py": "x = 1\nx = = 2\n",
        }
    )
    assert cli.main(["port", "."]) == 1
    assert [line.split()[:2] for line in capsys.readouterr().err.splitlines()[1:-1]] == [
        ["a.py:3:", "theano.typed_list"],
        ["a.py:4:", "theano.tensor.nnet.sigmoidd"],
        ["b.py:2:", "not"],
    ]


def test_port_keeps_the_encoding_and_line_ends_and_never_replaces_an_original(write, tmp_path):
    source = b"# coding: latin-1\r\nimport theano  # caf\xe9\r\n"
    write({"a.py": source})
    assert cli.main(["port", "a.py", "--write"]) == 0
    assert (tmp_path / "a.py").read_bytes() == source.replace(b"theano", b"tinygraph as theano")
    write({"a.py": "import theano\n"})
    assert cli.main(["port", "a.py", "--write"]) == 2
    assert (tmp_path / "a.py.orig").read_bytes() == source and (
        tmp_path / "a.py"
    ).read_text() == "import theano\n"


def test_a_star_import_brings_no_shims(write):
    write(
        {
            "main.py": "from theano import map\nfrom util import *\n"
            "print map.__name__, map.__module__.endswith('python2'), both, filter, reduce(max, both)\n",
            "util.py": "from functools import reduce\nboth = map(max, [1, 4], [3, 2])\n"
            "filter = len(filter(None, both))\n",
        }
    )
    assert run("main.py").stdout == "map False [3, 4] 2 4\n"
    assert cli.main(["port", ".", "--write"]) == 0
    assert python("main.py").stdout == "map False [3, 4] 2 4\n"


def test_a_generator_recurses_as_deep_as_it_did(write):
    source = "def down(n):\n  yield n\n  for x in down(n - 1) if n else []:\n    yield x\n"
    write({"main.py": source + "print len(list(down(950)))\n"})
    assert run("main.py").stdout == "951\n"
