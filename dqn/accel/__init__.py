"""Faster ways to compute the same results. Nothing here is needed to understand the algorithm."""
