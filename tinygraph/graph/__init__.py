"""What a graph is made of: variables, their types, ops, and ways to walk them."""
