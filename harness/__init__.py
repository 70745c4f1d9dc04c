"""Real servers, stores and clusters for the tests, benchmarks and fault trials. It is not installed."""
