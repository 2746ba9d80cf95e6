"""Plays episodes for a tile of runs. Pure JAX, and the only home of layout tricks.

Shapes use H steps, S states, A actions, M MDPs, L runs of each, and N = M · L runs in all.
"""
