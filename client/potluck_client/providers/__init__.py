"""One thin adapter for each model protocol."""
