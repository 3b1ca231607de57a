"""What `experiment` needs: its questions, their many runs, the workers, and the report."""
