"""Translated code gives what Python 2.7 gave."""

import gzip
import pickle
import subprocess
import sys
import traceback

import numpy as np
import pytest

from tinygraph.compat.translation.dialect import why_python2
from tinygraph.compat.translation.loader import compile_file

# Each program with what Python 2.7 prints for it. The float indices need a NumPy older than 1.12.
PROGRAMS = [
    ("print 7 / 2, -7 / 2, 7 / 2., 2 * 7 / 4 / 2, (1 + 6)/(2), 7 / (4 / 2)", "3 -4 3.5 1 3 3"),
    ("def f(a):\n  return(a)/ \\\n 2\nprint f(5), (9 # a / b\n / 2), '/'", "2 4 /"),
    ("x = [7]\nx[0] /= 4 / 2\ny = 7.\ny /= 2\nprint x, y", "[3] 3.5"),
    (
        "import numpy\na = b = numpy.ones(1)\nb /= 2\nprint a[0], (numpy.arange(4) / 2).tolist()",
        "0.5 [0, 0, 1, 1]",
    ),
    ("from __future__ import division\nprint 7 / 2", "3.5"),
    ("class A(object):\n  def __div__(self, other): return 'own'\nprint A() / 2", "own"),
    ("print 'a',\nprint 0.1 + 0.2, 1 / 3., 2.0", "a 0.3 0.333333333333 2.0"),
    (
        "'''Text.'''\nfrom __future__ import print_function\nprint(1 / 2, __doc__, sep='-')",
        "0-Text.",
    ),
    (
        "print range(2) + map(abs, [-2]) + filter(None, [0, 3]), zip('a', xrange(1))[0]",
        "[0, 1, 2, 3] ('a', 0)",
    ),
    ("d = {1: 2}\nprint d.keys()[0], [v for k, v in d.iteritems()], d.has_key(1)", "1 [2] True"),
    (
        "def f((a, b)):\n  raise ValueError, `a`\ntry: f((010, 2L))\nexcept ValueError, e: print e",
        "8",
    ),
    ("long = 5\nprint long, reduce(max, [1, 2]), isinstance(u'a', basestring)", "5 2 True"),
    (
        "import math\nprint round(2.5), round(-0.5), 3 / math.ceil(1.5), 3 / round(2)",
        "3.0 -1.0 1.5 1.5",
    ),
    ("import math, numpy\nprint len(numpy.ones(9)[math.floor(1.5):round(4.2)])", "3"),
    (
        "import random\nrandom.seed(1)\nx = range(6)\nrandom.shuffle(x)\nprint x",
        "[1, 2, 5, 3, 4, 0]",
    ),
    (
        "import numpy as np\nw = np.ones(2, 'float32')\nprint (w * np.sqrt(2)).dtype, (w / np.sqrt(2)).dtype",
        "float32 float32",
    ),
    (
        "from numpy import *\nprint max(1, 2), array([[1], [1, 2]]).shape, fromstring('a', uint8)[0]",
        "2 (2,) 97",
    ),
    (
        "import numpy as np, time\nprint np.float(1), np.int(2.5), time.clock() > 0, [np.ones(1)[0]]",
        "1.0 2 True [1.0]",
    ),
    (
        "from StringIO import StringIO\nimport os.path, Queue\nprint StringIO('a').read(), Queue.Queue().qsize()",
        "a 0",
    ),
    ("import cPickle\ncPickle.dump([1], open('p', 'w'))\nprint cPickle.load(file('p'))", "[1]"),
    (
        "import csv\nwith open('t', 'wb') as f: print >>f, 'a,b'\nprint csv.reader(open('t', 'rb')).next()",
        "['a', 'b']",
    ),
    (
        "import gzip\nwith gzip.open('z', 'w') as f: f.write('a b')\nprint gzip.open('z').next().decode('utf8')",
        "a b",
    ),
    (
        "import numpy\nwith open('b', 'w') as f: f.write('ab')\nprint numpy.fromfile(open('b'), 'uint8')",
        "[97 98]",
    ),
    ("with open('e', 'w') as f: f.write('x = 1 / 2')\nexecfile('e')\nprint x", "0"),
    ("if 1:\n        x = 1\n\tprint x, '\t'.isspace()", "1 True"),
    (
        "x = [3, 1, 2]\nx.sort(lambda a, b: b - a)\n"
        "print x, sorted('bAc', cmp=cmp, key=str.lower, reverse=True), cmp(None, 0)",
        "[3, 2, 1] ['c', 'b', 'A'] -1",
    ),
    (
        "class A:\n  def __cmp__(self, other): return cmp(1, other)\nprint A() == 1, A() < 2, 0 >= A()",
        "True True False",
    ),
    (
        "def f():\n  [[j for j in range(i)] for i in (2, 3) if i]\n  return i, j\nprint f()",
        "(3, 2)",
    ),
    ("i = 9\nprint [i for i in range(3) if i < 1], i, list(i for i in 'a'), i", "[0] 2 ['a'] 2"),
    (
        "open('v', 'wb').write('ab c\\n')\nf, word = open('v', 'rb'), ''\n"
        "while True:\n  c = f.read(1)\n  if c == ' ': break\n  word += c\n"
        "print word, {'ab': 1}[word], word.upper(), 'a' in word, word in 'cab', ord(f.read(1)), word[::-1]",
        "ab 1 AB True True 99 ba",
    ),
    (
        "s = u'a,b 12'.encode('utf-8')\nimport re, json\n"
        "print s.split(','), re.findall(r'\\d', s), int(s[4:]), isinstance(s, str), '%3s' % s[0], list(s[:2])",
        "['a', 'b 12'] ['1', '2'] 12 True   a ['a', ',']",
    ),
    (
        "import numpy as np\ntext = open('v', 'rb').read()\nchars = sorted(set(text))\n"
        "print chars, np.array(text.split()).tolist(), 'x{}'.format(text[0])",
        "['\\n', ' ', 'a', 'b', 'c'] ['ab', 'c'] xa",
    ),
    (
        "import struct\nopen('i', 'wb').write(struct.pack('>I', 2051) + '\\xff\\x00')\nf = open('i', 'rb')\n"
        "print struct.unpack('>I', f.read(4)), map(ord, f.read())",
        "(2051,) [255, 0]",
    ),
    (
        r"print u'\xe9'.encode('utf-8') == '\xc3\xa9', '\xe9'.decode('latin-1') == u'\xe9', '\\xff', r'\xff'",
        r"True True \xff \xff",
    ),
    (
        "import math, numpy as np\nx = np.array([4.])\n"
        "print '%d %.1f %s' % (x, x, x.shape), math.sqrt(x), '{:.1f}'.format(float(x)), np.divide(7, 2)",
        "4 4.0 (1,) 2.0 4.0 3",
    ),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(folder, *programs):
    """In a process of their own, since the names that they put back stay."""
    for number, program in enumerate(programs):
        (folder / f"{number}.py").write_bytes(
            program if isinstance(program, bytes) else program.encode()
        )
    driver = (
        "from pathlib import Path; from tinygraph.compat.translation.loader import compile_file\n"
        f"for n in range({len(programs)}): exec(compile_file(Path(f'{{n}}.py'), True), {{}})"
    )
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", driver], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_programs_print_what_they_did(tmp_path):
    assert run(tmp_path, *dict(PROGRAMS)) == list(dict(PROGRAMS).values())


def test_integer_tensors_divide_as_integers(tmp_path):
    program = (
        "import tinygraph\nx = tinygraph.shared(7)\na, b = x / 2, x / 2.\nprint a.eval(), b.eval()"
    )
    assert run(tmp_path, program) == ["3 3.5"]


def test_a_pickled_array_from_python2_loads(tmp_path):
    # Bytes, as Python 2's str.
    data = pickle.dumps(np.array([200], "uint8"), 3).replace(b"C\x01\xc8", b"U\x01\xc8")
    with pytest.raises(UnicodeDecodeError):
        pickle.loads(data)
    (tmp_path / "data.gz").write_bytes(gzip.compress(data))
    programs = [
        f"import gzip, {name} as p\nprint p.load(gzip.open('data.gz', 'rb'))"
        for name in ("cPickle", "pickle", "six.moves.cPickle")
    ]
    assert run(tmp_path, *programs) == ["[200]"] * 3


def test_source_reads_alike_however_it_was_saved(tmp_path):
    source = "# coding: {}\nif 1:\n    print u'é', 7 / 2\n"
    clean = source.format("utf-8")
    saved = [
        clean,
        clean.encode("utf-8-sig"),
        clean.replace("\n", "\r\n"),
        clean.replace("\n", "\r"),
        clean.rstrip(),
        clean.replace("    ", "\t"),
        clean + "\f\n  ",
        source.format("latin-1").encode("latin-1"),
    ]
    assert run(tmp_path, *saved) == ["é 3"] * len(saved)


def test_errors_keep_their_line_after_lines_were_added_and_joined(tmp_path):
    path = tmp_path / "old.py"
    path.write_text(
        "from cPickle import (load,\n  dump)\ndef f((a, b)):\n  print a\n\n  return a / b\nf((1, 0))\n"
    )
    with pytest.raises(ZeroDivisionError) as caught:
        exec(compile_file(path, True), {})
    assert [
        frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == str(path)
    ] == [7, 6]
    path.write_text("print 1\n\nx = = 2\n")
    with pytest.raises(SyntaxError) as broken:
        compile_file(path, True)
    assert (broken.value.filename, broken.value.lineno) == (str(path), 3)


@pytest.mark.parametrize(
    "source, reason",
    [
        ("x = 1\nprint x", "line 2 has its syntax"),
        ("print (a + b).eval()", "line 1 has its syntax"),
        ("print x\nx = = 1", "line 1 has its syntax"),
        ("print >>log, 1", "line 1 has its syntax"),
        ("try:\n  import a\nexcept ImportError, e:\n  pass", "line 3 has its syntax"),
        ("try:\n  a\nexcept (KeyError, OSError), e:\n  pass", "line 3 has its syntax"),
        ("try:\n  a\nexcept (KeyError, OSError):\n  pass", None),
        ("xrange(3)", "line 1 uses xrange"),
        ("d.iteritems()", "line 1 uses iteritems"),
        ("import os, cPickle", "line 1 imports cPickle"),
        ("#!/usr/bin/env python2.7\n", "line 1 asks for it"),
        ("try:\n  print(1)\nexcept ValueError:\n  xrange(3)", "line 4 uses xrange"),
        ("print(1 / 2)", None),
        ("from six.moves import xrange\nxrange(3)", None),
        ("from io import StringIO", None),
        ("try:\n  import cPickle\nexcept ImportError:\n  import pickle", None),
        ("if sys.version_info[0] == 2:\n  import cPickle", None),
        ("f'{d.iteritems()}'", None),
        ("broken(", None),
    ],
)
def test_signs_of_python2(tmp_path, source, reason):
    (tmp_path / "other.py").write_text(source)
    assert why_python2(tmp_path) == (reason and f"other.py {reason}")
