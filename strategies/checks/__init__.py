"""Rerunning a strategy in ways that must not change its decisions, to find what would fool its author."""
