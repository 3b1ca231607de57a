"""What a warm step of each of the benchmark's works asks of the GPU, at its full size.

PYTHONPATH=tests/emulated_gpu python tests/backends/cuda/test_counts.py      prints the table
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygraph

# At most so many calls of the driver, and so many operations on the card.
LIMITS = {
    "pretrain0": (3, 10),
    "finetune": (3, 18),
    "da_b20": (3, 12),
    "softmax_b1": (3, 8),
    "char_rnn": (12, 40),
    "lstm": (20, 60),
    "rbm": (12, 50),
    "mlp_adam": (25, 25),
    "lenet": (35, 60),
    "convnet": (35, 70),
}


@pytest.mark.exhaustive
def test_a_warm_step_is_a_few_calls(emulator):
    counts = json.loads(subprocess.check_output([sys.executable, __file__]))
    for name, (calls, operations) in LIMITS.items():
        assert 0 < counts[name]["driver_calls"] <= calls, name
        assert counts[name]["device_operations"] <= operations, name
        assert counts[name]["downloads"] == 1, name


def main():
    import emulator

    sys.path.append(str(Path(__file__).parents[3] / "scripts" / "benchmark"))
    from arrays import arrays_of
    from in_theano import Training
    from works import ALL, ROWS

    emulator.only_count()
    tinygraph.config.device = "cuda"
    x, y, counts = np.zeros((ROWS, 784), "float32"), np.zeros(ROWS), {}
    for name in LIMITS:
        arrays = arrays_of(ALL[name], x, y)
        step = Training(ALL[name], arrays, "tinygraph", "cuda").step
        step(*arrays.calls[0])
        with emulator.counting() as counts[name]:
            step(*arrays.calls[0])
    print(json.dumps(counts, indent=1))


if __name__ == "__main__":
    main()
