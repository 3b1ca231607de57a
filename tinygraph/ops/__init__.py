"""The primitive operations, each with its type, value and gradient."""
