"""How good a stored model is: what training found out, and scores on other datasets."""
