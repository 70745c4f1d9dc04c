"""Named models, their numbered versions and their aliases."""
