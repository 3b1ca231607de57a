"""What Theano supplied for Pythons that lacked it."""

from collections import OrderedDict

__all__ = ["OrderedDict", "imap", "izip"]

imap = map
izip = zip
