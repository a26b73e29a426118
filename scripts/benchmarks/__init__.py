"""The parts of benchmark.py. `measure`, `peers` and `stock` also run in interpreters without pyg_course."""
