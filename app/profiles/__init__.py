"""What the columns of a dataset look like."""
