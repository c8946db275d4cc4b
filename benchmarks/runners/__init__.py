"""One module per library. Its `ways(graph, threads)` yields each way it has to run a whole network."""
