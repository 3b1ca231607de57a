"""`theano.scalar`: the base classes of users' elementwise ops, and the rules for their dtypes."""

from tinygraph.scalar import basic
from tinygraph.scalar.basic import *
