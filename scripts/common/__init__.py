"""What several commands share: flags, output, and the ways to use a model or study a table."""
