"""Searching over settings, and telling skill from luck."""
