"""The booster that chooses its own parameters."""
