"""Build the native code of a training step for Windows, ARM Linux and macOS, with the `compiler` extra.

Nothing that it builds is run. It fails on an error, and if the code for ARM has no vector arithmetic.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import compilers, toolchain
from tinygraph.ops import scalar

TARGETS = {
    "x86_64-windows-gnu": compilers.ZIG_ON_WINDOWS,
    "aarch64-linux-gnu": ["-lm", "-pthread"],
    "aarch64-macos": ["-lm", "-pthread"],
}
VECTOR_ARITHMETIC = re.compile(r"\bfm(la|ul)\s+v\d+\.4s")  # on four floats at once


def train():
    """One step, at a small and at a large batch. Between them they need every file of C."""
    W, x = tinygraph.shared(np.ones((64, 64), "float32")), T.fmatrix()
    cost = T.nnet.softplus(T.tanh(x.dot(W))).sum()
    step = tinygraph.function([x], cost, updates={W: W - T.grad(cost, W)})
    for batch in (1, 64):
        step(np.ones((batch, 64), "float32"))


def call_the_c_library():
    """Each system's library has to have these functions, and what the compiler makes of them."""
    vectors = [T.fvector(), T.dvector(), T.bvector()]
    functions = [op for op in scalar.TABLE.values() if re.match(r"\w+\(\{0\}\)$", op.c or "")]
    results = [op(x) for x in vectors for op in functions]
    results += [op(2, x) for x in vectors for op in (T.pow, T.arctan2)]
    tinygraph.function(vectors, results)([1], [1], [1])


def units_of(work):
    """What the C back end builds for it."""
    tinygraph.config.native = "on"
    toolchain.compiler()  # so that its trial is not among the units
    with patch.object(toolchain, "build", wraps=toolchain.build) as build:
        work()
    return {call.args[1] for call in build.call_args_list}


def compiled(target, unit, *flags):
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "unit.c"), Path(folder, "output")
        source.write_text(unit.source)
        command = [*compilers.zig(), "-target", target, *compilers.FLAGS, f"-I{toolchain.SOURCES}"]
        subprocess.run([*command, "-w", *flags, source, "-o", output, *unit.flags], check=True)
        return output.read_bytes()


def build_all(target, units):
    size = sum(len(compiled(target, unit, "-shared", *TARGETS[target])) for unit in units)
    print(f"{target}: {len(units)} libraries, {size // 1000} kB", flush=True)


def check_vector_code(units):
    for unit in units:
        if "threads.h" not in unit.source:  # the machine itself does no arithmetic
            assembly = compiled("aarch64-linux-gnu", unit, "-S").decode()
            if not VECTOR_ARITHMETIC.search(assembly):
                sys.exit(f"no vector code on ARM for:\n{unit.source[:300]}")


if __name__ == "__main__":
    if not compilers.zig():
        sys.exit('this needs pip install -e ".[compiler]"')
    units = units_of(train)
    check_vector_code(units)
    units |= units_of(call_the_c_library)
    for target in TARGETS:
        build_all(target, units)
