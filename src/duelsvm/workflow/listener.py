"""Whoever waits for a job."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Listener(NamedTuple):
    """Takes a job's notices, and says whether it wants progress bars too."""

    shows_progress: bool = False

    def counted(self, chunks: Iterable[Any]) -> Iterator[Any]:
        """Pass chunks of rows on, and count them where someone is watching and it takes a while."""
        from tqdm import tqdm

        with tqdm(desc="Predicting", unit=" rows", delay=1, disable=not self.shows_progress) as bar:
            for chunk in chunks:
                yield chunk
                bar.update(chunk.X.shape[0])
