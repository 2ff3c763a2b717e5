"""The commands of the other methods. Each module has `add_commands(command)`; see `options.make_parser`."""
