"""Jacobians and Hessians: matrices of formulas, matrix notation, or an entry by its indices."""
