"""Where and how work runs: compilation, vectors, threads and random draws."""
