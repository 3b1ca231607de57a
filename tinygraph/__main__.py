"""`python -m tinygraph` is the `tinygraph` command."""

from tinygraph.scripts.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
