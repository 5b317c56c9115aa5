"""The scout."""
