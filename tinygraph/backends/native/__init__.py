"""The native back end: a planned step as C, built by the user's own compiler if there is one."""

_eager = False


def from_first_call(enabled: bool = True) -> None:
    """Make native=auto switch to C at once, so that a result does not depend on how many calls came before it."""
    global _eager
    _eager = enabled
