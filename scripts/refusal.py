"""The one kind of error that a command reports without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C


class Refusal(Exception):
    """Bad flags or data. The message is one line, and names the cause."""


@contextmanager
def one_line_endings(command: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(f"tinygraph {command}: interrupted. {interrupt}".strip(), file=sys.stderr)
        raise SystemExit(INTERRUPTED) from None
    except OSError as error:
        raise Refusal(
            f"{error.filename}: {error.strerror}" if error.filename else str(error)
        ) from error
    except MemoryError as error:
        raise Refusal(
            f"out of memory; try fewer rows, fewer units or a smaller batch. {error}"
        ) from error
    except (
        ValueError,
        RuntimeError,
    ) as error:  # the data's readers and the back ends give their causes in these
        raise Refusal(" ".join(str(error).splitlines())) from error
