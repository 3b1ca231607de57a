"""A sweep as named lines, its tidy results, and the record that holds them all."""
