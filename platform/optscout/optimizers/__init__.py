"""Optimizers: our own, which can be paused and continued, and adapters to other libraries."""
