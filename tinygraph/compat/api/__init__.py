"""The parts of Theano's library that need code of their own. compat/paths.py gives them their paths."""
