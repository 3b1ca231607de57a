"""The one kind of error that a command reports without a traceback."""


class Refusal(Exception):
    """Bad flags or data. The message is one line, and names the cause."""
