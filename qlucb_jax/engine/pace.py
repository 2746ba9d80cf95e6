"""How long a compiled call may be. It can neither be interrupted nor report progress."""

CALL_SECONDS = 0.1
_LONGEST_CALL = 0.6  # so that Ctrl-C takes about a second at the most


class Pace:
    """The episodes in one call, adapted to the time that calls take."""

    def __init__(self, block: int) -> None:
        self.episodes = block
        self._block = block  # a shorter call would cost as much
        self._shortest = float("inf")

    def observe(self, played: int, seconds: float) -> None:
        if played <= self._block:
            self._shortest = min(self._shortest, seconds)
        # A large MDP has a high fixed cost for each call, which longer calls spread.
        target = max(CALL_SECONDS, min(5 * self._shortest, _LONGEST_CALL))
        if seconds > target or played >= self.episodes:
            self.episodes = max(self._block, int(played * min(target / max(seconds, 1e-6), 8)))
