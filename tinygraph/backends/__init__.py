"""Where arrays live and who computes on them. Ops see a back end only as the `xp` of their `perform`."""
