"""From run records to runtimes, costs, tests and portfolios."""
