"""How a model sees a table: its schema, and each column as numbers."""
