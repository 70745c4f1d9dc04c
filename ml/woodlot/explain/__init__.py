"""What a model has learnt, for people."""
