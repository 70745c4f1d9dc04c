"""From bytes to a typed table: formats, dialects and type inference."""
