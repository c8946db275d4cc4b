"""One module per library. Its `ways(case, threads)` yields each way it has to run a case."""
