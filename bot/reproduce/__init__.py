"""Reproducing the two papers table by table, with the product's own models and broker rules."""
