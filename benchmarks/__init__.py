"""quickwood against other inference engines. See docs/benchmarks/cpu.md."""
