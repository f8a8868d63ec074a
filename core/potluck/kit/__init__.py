"""The `potluck plugin` command, and the package that it starts a plugin from."""
