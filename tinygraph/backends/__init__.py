"""Carrying out a plan: on NumPy, in C, or on a GPU.

`base.py` says what a back end is. Each lies whole in its folder, and knows of no other.
`auto.py` is handed two of them, and moves a function from the first to the second.
"""
