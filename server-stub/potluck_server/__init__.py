"""The coordinator: it hands out units, replays what comes back, and merges it into a corpus."""
