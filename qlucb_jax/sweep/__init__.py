"""Cuts an experiment into tiles, runs them, stores them and assembles the Dataset."""
