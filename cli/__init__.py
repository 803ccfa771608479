"""The `protolens` command: one module for each subcommand, with heavy imports inside `run`."""
