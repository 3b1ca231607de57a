"""How a derivation is written down: its sizes, its formulas and its lines."""
