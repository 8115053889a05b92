"""Reading a pipe that stays open: whatever has arrived is passed on, without waiting for more."""

import codecs
import io
import re
import threading
from collections.abc import Iterator
from queue import Empty, Queue
from typing import Any

from duelsvm.columns.names import name_key
from duelsvm.io.data.header import Expected

PIECE_BYTES, PIECES_AT_ONCE = 2**16, 64
# How long a silence is a pause. The first lines get longer, as they show the table's layout.
PAUSE_SECONDS, HEAD_PAUSE_SECONDS = 0.001, 0.25
WAIT_SECONDS = 0.2  # Windows hears Ctrl-C only between waits.


def _has_a_record(lines: list[str], expected: Expected) -> bool:
    """Tell whether some first lines go past the header, and past any comments or declarations."""
    filled = [line for line in lines if line.strip() and not line.startswith(("#", "%", "@"))]
    names = set(map(name_key, expected.names))
    for place, line in enumerate(filled):
        fields = {name_key(field.strip("\"' ")) for field in re.split(r"[,;|\t\n]", line)}
        if 2 * len(names & (fields | set(map(name_key, line.split())))) > len(names):
            return len(filled) > place + 1 + len(expected.subheaders)
    return len(filled) > 1 or any(map(str.isdigit, "".join(filled)))


class Arrivals:
    """The text of a pipe, in blocks of whole lines that end where the writer paused."""

    def __init__(self, file: Any, encoding: str) -> None:
        self._pieces: Queue[bytes | OSError] = Queue(PIECES_AT_ONCE)
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        self._unfinished, self._has_ended = "", False
        self._pieces.put(file.read1())  # what looking at its first bytes has buffered
        # No other way to wait for a pipe works everywhere. The raw file has no lock, which a
        # thread that is still waiting would hold as Python exits.
        threading.Thread(None, self._read, "duelsvm reader", [file.raw], daemon=True).start()

    def _read(self, raw: Any) -> None:
        try:
            while piece := raw.read(PIECE_BYTES):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)
        except ValueError:  # The command has ended, and closed the file.
            return

    def _gather(self, patience: float) -> str:
        """Give the whole lines that come before the next pause; none, if nothing comes in time."""
        texts = [self._unfinished]
        while len(texts) <= PIECES_AT_ONCE and not self._has_ended:
            try:
                piece = self._pieces.get(timeout=PAUSE_SECONDS if texts[1:] else patience)
            except Empty:
                break
            if isinstance(piece, OSError):
                raise piece
            self._has_ended = not piece
            texts.append(self._decoder.decode(piece, self._has_ended))
        text = "".join(texts)
        end = len(text) if self._has_ended else text.rfind("\n") + 1
        self._unfinished = text[end:]
        return text[:end]

    def head(self, n_lines: int, expected: Expected) -> list[str]:
        """Give so many lines, or fewer if the writer waits for an answer."""
        lines: list[str] = []
        while len(lines) < n_lines and not self._has_ended:
            if block := self._gather(HEAD_PAUSE_SECONDS):
                lines += io.StringIO(block)
            elif not self._unfinished and _has_a_record(lines, expected):
                break
        self._unfinished = "".join(lines[n_lines:]) + self._unfinished
        return lines[:n_lines]

    def blocks(self) -> Iterator[str]:
        """Give the rest."""
        while self._unfinished or not self._has_ended:
            if block := self._gather(PAUSE_SECONDS if "\n" in self._unfinished else WAIT_SECONDS):
                yield block

    def lines(self) -> Iterator[str | None]:
        """Give the rest line by line, with None at each pause."""
        yield None
        for block in self.blocks():
            yield from io.StringIO(block)
            yield None
