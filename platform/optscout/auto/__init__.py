"""The one loop that runs any method, and the moves of `auto`."""
