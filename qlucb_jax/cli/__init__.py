"""The command `qlucb`."""

from qlucb_jax.cli.commands import app, main

__all__ = ["app", "main"]
