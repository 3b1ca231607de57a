"""What `train` needs, and `autoencoder` and `experiment` with it.

settings.py, presets.py, loading.py     from the flags to a run's settings and data
epochs.py, stack.py, table.py           from one checkpoint to the next, for each kind of model
checkpoint.py, results.py               a run's files
session.py                              one command's run, from its checks to its last epoch
upgrades.py                             for the checkpoints of an earlier release
baselines.py, pictures.py               what is said and drawn afterwards
"""
