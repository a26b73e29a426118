"""The `pyg-course` command and the `run_*` calls: one file for each question, on top of the library."""
