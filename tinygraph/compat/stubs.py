"""The step of a wheel's build that writes a .pyi file for each row of paths.py.

An editor completes an import only if it finds a file. pyproject.toml names this step.
"""

import runpy
from pathlib import Path

from setuptools.command.build_py import build_py


def stub_of(sources: dict[str, str], children: list[str]) -> str:
    """The text for one row. A type checker sees only the names that are imported with `as`."""
    lines = [f"from . import {child} as {child}" for child in children]
    for source, names in sources.items():
        module = f"tinygraph.{source}".rstrip(".")
        for word in names.split():
            name, _, real_name = word.partition("=")
            if name == "*":
                lines.append(f"from {module} import *")
            elif real_name:
                lines += [f"from {module} import {real_name}", f"{name} = {real_name}"]
            else:
                lines.append(f"from {module} import {name} as {name}")
    return "\n".join(lines) + "\n"


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        paths = runpy.run_path(str(Path(__file__).with_name("paths.py")))["PATHS"]
        for path, sources in paths.items():
            parts = [other.rpartition(".") for other in paths]
            children = [child for parent, _, child in parts if parent == path]
            place = Path(self.build_lib, "tinygraph", *path.split("."))
            file = place / "__init__.pyi" if children else place.with_suffix(".pyi")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(stub_of(sources, children), "utf-8")
