"""The definition of a run: short, untuned, and what the engine is tested against.

Read `cells.py`, `learner.py` and `run.py` in that order. They loop with `lax` and never use `vmap`,
so under `jax.disable_jit()` they are Python loops over plain numbers.
"""
