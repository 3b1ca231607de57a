"""Denoising autoencoders for tables: a classifier, an imputer and a finder of odd rows.

The commands and `tinygraph.estimators` are the public ways to use them. docs/tables.md has the
recipes and their results.
"""
