"""The protocol for writing a measure of your own."""

from qlucb_jax.measures.protocol import CellMeasure, Context, Episode, Measure, Step

__all__ = ["CellMeasure", "Context", "Episode", "Measure", "Step"]
