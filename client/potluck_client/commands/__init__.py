"""The volunteer's commands. Each module imports only what its own command needs."""
