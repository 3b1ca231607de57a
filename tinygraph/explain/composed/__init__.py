"""Composed functions, such as relu: a record for each, and graphs in which a call is one node."""
