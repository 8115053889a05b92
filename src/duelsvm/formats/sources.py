"""Opening whatever a command was given as its data."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import threading
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.formats.arff import arff_table, looks_like_arff
from duelsvm.formats.csv import HEAD_LINES, blocks_of, delimited_table, xlsx_table
from duelsvm.formats.csv_header import Expected
from duelsvm.formats.csv_layout import ReadOptions, check_signature, not_read
from duelsvm.formats.libsvm import LibsvmFile, looks_like_libsvm
from duelsvm.formats.parquet import parquet_folder, parquet_table
from duelsvm.formats.tables import Table, frame_table
from duelsvm.table.values import listed, name_key

# Reading a pipe that stays open: whatever has arrived is passed on, without waiting for more.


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


Source = Table | LibsvmFile
BUNDLED = ("breast_cancer", "digits", "iris", "wine")
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
MAX_LAYERS = 3  # An archive can be made to hold itself.


def _bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets

    if name not in BUNDLED:
        raise ValueError(f"scikit-learn's bundled sets are {', '.join(BUNDLED)}.")
    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    return bunch.data.assign(target=np.asarray(bunch.target_names)[bunch.target])


def _from_openml(key: str) -> pd.DataFrame:
    from sklearn.datasets import fetch_openml

    if not key.isdecimal():
        raise ValueError("give an OpenML data set by its number, as in openml:61.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error|Invalid cache")
            bunch = fetch_openml(data_id=int(key), as_frame="auto", n_retries=1)
    except MemoryError:
        raise
    except Exception as error:  # A cut can trip the HTTP, gzip, JSON or ARFF reader.
        raise ValueError(f"it could not be downloaded: {error}") from error
    if np.ndim(bunch.target) != 1:
        raise ValueError("OpenML names no single target column for it.")
    data = bunch.data.toarray() if sp.issparse(bunch.data) else bunch.data
    frame = pd.DataFrame(data, columns=bunch.feature_names)
    return frame.assign(**{bunch.target_names[0]: bunch.target})


def _only_member(archive: zipfile.ZipFile) -> Any:
    """Open the one file in a zip archive."""
    names = [
        name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store", name)
    ]
    if names and all(name.endswith(".npy") for name in names):
        raise not_read("a duelsvm model" if "model.npy" in names else "a NumPy .npz archive")
    if "mimetype" in names:
        raise not_read("an OpenDocument file")
    if len(names) != 1:
        raise ValueError(
            f"it is a zip archive of {len(names)} files ({listed(names)}). Unpack the one to read."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"it is a zip archive that cannot be opened: {error}.") from error


def _open_file(path: str, options: ReadOptions, expected: Expected, stack: ExitStack) -> Source:
    if path != "-" and Path(path).is_dir():
        return parquet_folder(Path(path))
    file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    for layer in range(MAX_LAYERS + 1):
        start = file.peek(512)
        if start.startswith((b"PK\x03\x04", b"PAR1")):
            file = file if layer == 0 and file.seekable() else io.BytesIO(file.read())
            if start.startswith(b"PAR1"):
                return parquet_table(file)
            archive = stack.enter_context(zipfile.ZipFile(file))
            if "[Content_Types].xml" in archive.namelist():
                return xlsx_table(file, options, expected)
            file = stack.enter_context(_only_member(archive))
        elif openers := [it for magic, it in _DECOMPRESSORS.items() if re.match(magic, start)]:
            file = stack.enter_context(openers[0](file))
        else:
            check_signature(start)
            is_live = expected.is_answered and layer == 0 and not file.seekable()
            return _open_text(file, options, expected, is_live, stack)
    raise ValueError("it is an archive within archives. Unpack it first.")


def _open_text(
    file: Any, options: ReadOptions, expected: Expected, is_live: bool, stack: ExitStack
) -> Source:
    try:
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else options.encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is not a text encoding.") from error
    stack.callback(text.detach)  # or it would close standard input
    if is_live:
        pipe = Arrivals(file, text.encoding)
        head, lines, blocks = pipe.head(HEAD_LINES, expected), pipe.lines(), pipe.blocks()
    else:
        head, lines, blocks = list(islice(text, HEAD_LINES)), text, blocks_of(text)
    if any("\0" in line for line in head):
        raise UnicodeError
    if looks_like_arff(head):
        return arff_table(chain(head, filter(None, lines)), expected)
    if options.separator is None and looks_like_libsvm(head):
        return LibsvmFile(chain(head, lines))
    return delimited_table(head, blocks, options, expected, is_live)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which input a complaint is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if name == '-' else name}: {error}") from error


@contextmanager
def open_source(
    spec: str, options: ReadOptions, expected: Expected | None = None
) -> Iterator[Source]:
    """Open a file, "-", ``sklearn:NAME`` or ``openml:ID``."""
    with naming(spec), ExitStack() as stack:
        try:
            if spec.startswith("sklearn:"):
                yield frame_table(_bundled(spec.removeprefix("sklearn:")))
            elif spec.startswith("openml:"):
                yield frame_table(_from_openml(spec.removeprefix("openml:")))
            else:
                yield _open_file(spec, options, expected or Expected(), stack)
        except UnicodeError as error:
            raise ValueError(
                f"it is not {options.encoding} text. Name its encoding, as in --encoding cp1252 "
                "or --encoding utf-16."
            ) from error
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"it is damaged or cut short: {error}") from error
        except OSError as error:
            if error.errno is not None:
                raise
            # gzip, bzip2 and Parquet report damage so, with no number from the system.
            raise ValueError(f"it is damaged or cut short: {error}") from error
