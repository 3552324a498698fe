"""What the tests run briefly and the benchmarks at length. It is not installed."""
