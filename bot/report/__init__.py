"""Showing results: in the terminal, as CSVs and as a page."""
