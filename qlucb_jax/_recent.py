"""A cache of what was used last."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Unlike `functools.lru_cache`, its key need not be what a value is made from."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._making = threading.RLock()
        self._updating = threading.Lock()
        self.kept: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value kept for `key`. Threads that lack the same one wait, and do not all make it."""
        if (value := self._find(key)) is not None:
            return value
        with self._making:
            if (value := self._find(key)) is not None:
                return value
            value = make()
            with self._updating:
                self.kept[key] = value
                if len(self.kept) > self._size:
                    self.kept.popitem(last=False)
            return value

    def _find(self, key: Hashable) -> T | None:
        with self._updating:
            if key in self.kept:
                self.kept.move_to_end(key)
            return self.kept.get(key)
