"""A read-only view of paper accounts, in a browser."""
