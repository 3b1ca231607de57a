"""Each script in legacy/ prints what it printed on Theano, under `run` and once it is ported."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("legacy")
# To start Python takes longer than any of them, so the scripts of one dialect share a process.
DRIVER = """
import pathlib, sys, types
from tinygraph.compat.translation.loader import compile_file
for name in {names}:
    path = pathlib.Path(name + ".py")
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    exec(compile_file(path, {python} == 2) if {translates} else path.read_text(), vars(main))
    print("---")
"""


@pytest.mark.parametrize("command", ["run", "port"])
@pytest.mark.parametrize("python", [2, 3])
def test_scripts_print_what_they_did(python, command, tmp_path):
    def call(*words):
        done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    folder = shutil.copytree(FOLDER, tmp_path / "legacy")
    for path in folder.glob("*.py"):
        if path.stem.endswith("_10") != (python == 3):
            path.unlink()
    names = sorted(path.stem for path in folder.glob("*.py"))
    driver = tmp_path / "driver.py"
    driver.write_text(DRIVER.format(names=names, python=python, translates=command == "run"))
    if command == "run":
        output = call("-m", "tinygraph", "run", "--theano", "0.8" if python == 2 else "1.0", driver)
    else:
        call("-m", "tinygraph", "port", ".", "--write")
        output = call(driver)
    printed = dict(zip(names, output.split("---\n")))
    assert printed == {name: (FOLDER / f"{name}.txt").read_text() for name in names}
