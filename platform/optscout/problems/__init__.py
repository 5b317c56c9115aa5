"""Problems, and the counting of evaluations against a budget."""
