"""The experiments of the two Bolt papers, repeated. See docs/benchmarks/bolt.md."""
