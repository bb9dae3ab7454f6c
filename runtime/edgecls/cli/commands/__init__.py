"""Each command is a module here, and a row in `COMMANDS`."""
