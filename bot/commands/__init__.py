"""One module for each command. A command parses, calls the Python API, and prints."""
