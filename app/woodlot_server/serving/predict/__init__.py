"""The hot route."""
