"""The one kind of error that a command reports without a traceback."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C


class Refusal(Exception):
    """Bad flags or data. The message is one line, and names the cause."""


def is_closed_pipe(error: OSError) -> bool:
    """Whether the reader of our output, such as `head`, has gone. Windows calls that EINVAL."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


@contextmanager
def one_line_endings(command: str) -> Iterator[None]:
    """Turn the errors that a user can cause or mend into refusals."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(f"tinygraph {command}: interrupted. {interrupt}".strip(), file=sys.stderr)
        raise SystemExit(INTERRUPTED) from None
    except OSError as error:
        if is_closed_pipe(error):
            raise
        raise Refusal(
            f"{error.filename}: {error.strerror}" if error.filename else str(error)
        ) from error
    except MemoryError as error:
        raise Refusal(
            f"out of memory; try fewer rows, fewer units or a smaller batch. {error}"
        ) from error
    except (ValueError, RuntimeError) as error:  # from the data's readers and the back ends
        raise Refusal(" ".join(str(error).splitlines())) from error
