"""From the arguments of `run` to a checked, immutable specification with identities."""
