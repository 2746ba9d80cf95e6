"""Declare that the built-in agents, measures and starts, as edited, still give the same runs.

Stored folders then continue under them, in any version of JAX. If an edit does change a rule's
numbers, give the rule a new name or field first, so that its old results are not taken for its own.
"""

from qlucb_jax.identity import released

if __name__ == "__main__":
    released.DIGEST_FILE.write_text(released.SOURCE_DIGEST + "\n")
