"""From Python 2, scripts and notebooks, to Python 3. What the result calls is in ../python2.py."""
