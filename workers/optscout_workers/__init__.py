"""Running units of work on Ray."""
