"""Costs, sizing, risk and fills, written once for both drivers.

Backtrader calls these functions as plain Python on dataclasses. The compiled driver hands them to numba
with records that have the same fields. So they keep to what numba can compile: numbers, loops, attributes,
and calls to one another by bare name.
"""
