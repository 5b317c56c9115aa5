"""A program as the objective: its file, its runs' folders, and the reading of its outputs."""
