"""The chain rule, applied to a whole graph."""
