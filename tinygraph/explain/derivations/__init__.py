"""`derivation` itself: running the sweeps, and the object that shows what they did."""
