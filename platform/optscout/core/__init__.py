"""What every search shares: the space, the archive of trials, and the ranking."""
