"""`tinygraph benchmark`: time training steps beside the peers that are installed."""

from tinygraph.scripts.benchmark.command import add_arguments, main
