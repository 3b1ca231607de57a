"""From a graph and the shapes of its inputs to a plan: a list of instructions over arrays.

A plan knows no back end. `lower.py` is the way in, and `instructions.py` lists what comes out.
"""
