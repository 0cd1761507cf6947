"""The delays between retries."""

import random
from collections.abc import Iterator


def backoff(delay: float, max_delay: float) -> Iterator[float]:
    """Yields delays that double up to `max_delay`, each cut at random by up to half."""
    while True:
        yield random.uniform(delay / 2, delay)
        delay = min(delay * 2, max_delay)
