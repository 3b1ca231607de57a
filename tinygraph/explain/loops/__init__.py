"""A loop, spelled out: its body, and the recurrence that carries derivatives through time."""
