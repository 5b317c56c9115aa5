"""What a run's evaluations say about its answer. Nothing here evaluates the function."""
