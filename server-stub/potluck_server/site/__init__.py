"""The project's site: rendered on the server, with no script and nothing from elsewhere."""
