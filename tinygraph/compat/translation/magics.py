"""IPython's magics, for a notebook that runs without IPython."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# These only change how a live notebook looks or behaves.
_IDLE = set(
    """
    aimport autoreload autosave colors config debug gui history HTML html javascript js latex load load_ext
    lsmagic markdown pdb pinfo pinfo2 pprint precision reload_ext svg watermark who whos xmode
    """.split()
)
_SHELL = {"cat", "cp", "ls", "mkdir", "mv", "pwd", "rm", "rmdir", "pip", "conda"}

_INSTALLING = re.compile(r"\b(pip[\d.]*|conda|mamba|apt|apt-get)\b.*\b(un)?install\b")
_PYLAB = (
    "import numpy, matplotlib, pylab, numpy as np, matplotlib.pyplot as plt\nfrom pylab import *"
)


class Shell:
    """What `get_ipython()` gives. `run_file` runs a script in `namespace`."""

    def __init__(self, namespace: dict[str, Any], run_file: Callable[[Path], None]) -> None:
        self.namespace, self.run_file = namespace, run_file

    def magic(self, line: str) -> Any:
        """How a notebook of Python 2 spelt a magic, once it was exported as a script."""
        name, _, rest = line.removeprefix("%").partition(" ")
        return self.run_line_magic(name, rest)

    def run_line_magic(self, name: str, line: str) -> Any:
        """Do what `%name line` does."""
        if name in ("time", "timeit"):
            return exec(line, self.namespace)
        line = self._expanded(line).strip()
        if name in ("matplotlib", "pylab"):
            os.environ.setdefault("MPLBACKEND", "agg")  # so that `show` waits for no window
            if name == "pylab":
                builtin = {
                    key: getattr(sys.modules["builtins"], key)
                    for key in ("abs", "bool", "max", "min", "round")
                }
                exec(_PYLAB, self.namespace)
                self.namespace.update(builtin)  # NumPy 1 did not hide these
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
            if not value:
                return os.environ.get(variable) if variable else dict(os.environ)
            os.environ[variable] = value[0]
        elif name == "cd":
            os.chdir(os.path.expanduser(line.strip("'\"") or "~"))
        elif name == "run":
            words = [word for word in shlex.split(line) if word != "-i"]
            before, sys.argv = sys.argv, words
            try:
                self.run_file(Path(words[0] if Path(words[0]).suffix else f"{words[0]}.py"))
            finally:
                sys.argv = before
        elif name in ("system", "sx") or name in _SHELL:
            return self.system(f"{name} {line}" if name in _SHELL else line, name == "sx")
        elif name not in _IDLE:
            _say(f"skipped the magic %{name}, which needs IPython")
        return None

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        """Do what a cell that begins with `%%name line` does."""
        if name in ("time", "timeit"):
            exec(cell, self.namespace)
        elif name in ("bash", "sh"):
            self.system(cell, program=name)
        elif name in ("writefile", "file"):
            *options, path = shlex.split(line)
            with open(path, "a" if "-a" in options else "w", encoding="utf-8") as file:
                file.write(cell if cell.endswith("\n") else cell + "\n")
        elif name not in _IDLE:
            _say(f"skipped a cell of %%{name}, which needs IPython")

    def system(self, command: str, captures: bool = False, program: str = "sh") -> list[str]:
        """Run a shell command, unless it would change what is installed."""
        if _INSTALLING.search(command):
            _say(f"skipped `{command.strip()}`, since it installs packages")
            return []
        sys.stdout.flush()
        output = subprocess.PIPE if captures else None
        done = subprocess.run([program, "-c", command], stdout=output, text=True)
        return done.stdout.splitlines() if captures else []

    def _expanded(self, line: str) -> str:
        """With `$name` and `{name}` as that variable's value, if there is one."""
        value_of = lambda found: str(self.namespace.get(found[1] or found[2], found[0]))
        return re.sub(r"\$(\w+)|(?<!\$)\{(\w+)\}", value_of, line)


def _say(note: str) -> None:
    print(f"tinygraph run: {note}", file=sys.stderr)
