"""One module for each command: `add_arguments` fills its parser and `run` returns a Report."""
