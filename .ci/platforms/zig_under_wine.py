"""Starts zig.exe in its library folder. The `wine` script installs this as Python's sitecustomize.

Zig asks whether a file is in that folder, and Wine looks for it in the current one instead.
"""

import subprocess
from pathlib import Path

ZIG = Path(__file__).with_name("ziglang")
run = subprocess.run


def run_zig_in_its_library(command, **options):
    if Path(command[0]).parent == ZIG:
        options["cwd"] = ZIG / "lib"
    return run(command, **options)


subprocess.run = run_zig_in_its_library
