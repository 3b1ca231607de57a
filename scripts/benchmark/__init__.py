"""`tinygraph benchmark`: time training steps beside the peers that are installed.

| File | Job |
|---|---|
| `command.py` | The flags |
| `works.py` | What is timed |
| `engines.py` | What it is timed on |
| `process.py` | Starting, pausing and asking the process of one engine |
| `measure.py` | The method: first result, warm-up, turns |
| `agreement.py` | Whether the engines computed the same costs |
| `report.py` | The tables |

The other files run in an engine's own process. Its Python may be an older one without tinygraph,
so they import one another, and `works.py`, by their bare names.

| File | Job |
|---|---|
| `worker.py` | Answering what `process.py` asks |
| `arrays.py` | The starting weights and the batches |
| `in_theano.py`, `in_jax.py`, `in_torch.py` | The works, as each library's users write them |
| `floor.py` | The least that a step has to do |
"""

from tinygraph.scripts.benchmark.command import add_arguments, main
