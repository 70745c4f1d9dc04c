"""The inside of a booster: its losses, and the compiled loop that adds one tree after another."""
