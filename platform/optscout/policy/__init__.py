"""`minimize`, which runs an optimizer on one function outside any study."""
