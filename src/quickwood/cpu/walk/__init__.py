"""The two algorithms that follow each row's path from root to leaf: `interleaved` and `vectorized`."""
