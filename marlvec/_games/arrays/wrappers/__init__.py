"""Wrappers for array games: the base class, and four with the results of SuperSuit's.

None does Python work for each copy, and a reset costs only as much as the copies that it resets.
"""
