"""Learning which algorithm to pick, and measuring honestly how well that works."""
