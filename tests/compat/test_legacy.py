"""Each script in legacy/ prints what it printed on Theano."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("legacy")
SCRIPTS = sorted(path.stem for path in FOLDER.glob("*.py"))
# To start Python takes longer than any of them, so the scripts of one dialect share a process.
DRIVERS = {
    2: "for _name in {}:\n    execfile(_name + '.py')\n    print '---'",
    3: "for _name in {}:\n    exec(open(_name + '.py').read())\n    print('---')",
}


@pytest.mark.parametrize("python", DRIVERS)
def test_scripts_print_what_they_did(python, tmp_path):
    names = [name for name in SCRIPTS if name.endswith("_10") == (python == 3)]
    driver = tmp_path / "driver.py"
    driver.write_text(DRIVERS[python].format(names))
    command = [sys.executable, "-m", "tinygraph", "run", driver]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("comparisons give int8" in done.stderr.splitlines()[0]) == (python == 2)
    printed = dict(zip(names, done.stdout.split("---\n")))
    assert printed == {name: (FOLDER / f"{name}.txt").read_text() for name in names}
