"""Studies: their files, their units of work, and the workspace that stores the results."""
