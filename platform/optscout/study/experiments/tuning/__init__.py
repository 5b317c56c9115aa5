"""Tuning an optimizer by racing its settings, and judging the winner on held-out problems."""
