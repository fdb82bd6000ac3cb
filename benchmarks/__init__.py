"""Measurements that the docs quote. Run one as `python -m benchmarks.NAME`."""
