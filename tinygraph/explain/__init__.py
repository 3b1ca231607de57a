"""Read-only views of graphs, for studying how a gradient comes about."""
