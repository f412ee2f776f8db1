"""The speed benchmarks: each ratio is measured side by side, in one process."""
