"""What earlier problems of one kind say about the next: its file, and the search that uses it."""
