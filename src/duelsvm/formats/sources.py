"""Opening whatever a command was given as its data.

A file is known by its first bytes and lines, since standard input has no name. It is unpacked if it
is compressed, and then goes to the reader of its format. Its ending only serves to name a binary
format that is not read.
"""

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
from typing import IO, Any

import filetype
import numpy as np
import pandas as pd

from duelsvm.formats.arff import arff_table, looks_like_arff
from duelsvm.formats.csv import blocks_of, delimited_table, xlsx_table
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.libsvm import LibsvmFile, looks_like_libsvm
from duelsvm.formats.parquet import parquet_folder, parquet_table
from duelsvm.formats.tables import HEAD_LINES, Expected, Table, frame_table
from duelsvm.table.values import as_frame, listed

Source = Table | LibsvmFile
BUNDLED = ("breast_cancer", "digits", "iris", "wine")

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_ZIP = b"PK\x03\x04"
# What `filetype` does not know: Python's own files, and text that might pass for a table.
_NOT_READ = {
    rb"\x93NUMPY": "a NumPy .npy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"svm_type \w+\r?\n": "a LIBSVM model",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"[^\"]*\"\s*:|\[\s*[\[{])": "JSON",
    rb"(\xef\xbb\xbf)?\s*(?i:<\?xml|<!doctype|<html|<table)": "XML or HTML",
}
_BINARY_ENDINGS = {
    "an Excel 97-2003 workbook": (".xls",),
    "an HDF5 file": (".h5", ".hdf", ".hdf5", ".h5ad"),
    "a Feather or Arrow file": (".feather", ".arrow", ".ipc"),
    "a MATLAB file": (".mat",),
    "an R data file": (".rds", ".rda", ".rdata"),
    "a SAS file": (".sas7bdat", ".xpt"),
    "an SPSS file": (".sav", ".zsav"),
    "a Stata file": (".dta",),
}
_TEXT_ENDINGS = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff")
_SAVE_AS = "Save the table as CSV, xlsx or Parquet."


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
    """Open a file, a folder of Parquet files, "-", ``sklearn:NAME`` or ``openml:ID``."""
    with naming(spec), ExitStack() as stack:
        try:
            if spec.startswith("sklearn:"):
                yield frame_table(_bundled(spec.removeprefix("sklearn:")))
            elif spec.startswith("openml:"):
                yield frame_table(_from_openml(spec.removeprefix("openml:")))
            elif spec != "-" and Path(spec).is_dir():
                yield parquet_folder(Path(spec))
            else:
                yield _open_file(spec, options, expected or Expected(), stack)
        except UnicodeError as error:
            raise ValueError(
                f"it is not {options.encoding} text. Name its encoding, as in `encoding='cp1252'` "
                f"or `encoding='utf-16'`. If it is not text, its format is not read. {_SAVE_AS}"
            ) from error
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            # gzip, bzip2 and Parquet report damage as an OSError with no number from the system.
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise ValueError(f"it is damaged or cut short: {error}") from error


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
    frame = as_frame(bunch.data).set_axis(bunch.feature_names, axis=1)
    return frame.assign(**{bunch.target_names[0]: bunch.target})


def _not_read(what: str) -> ValueError:
    return ValueError(f"it is {what}, which is not read. {_SAVE_AS}")


def _check_not_binary(start: bytes, name: str, encoding: str) -> None:
    """Refuse a binary file, by its ending or else by its first bytes."""
    # Text has no zero byte, unless it is UTF-16 or UTF-32.
    if b"\0" not in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    ending = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
    kind = filetype.guess_extension(start)
    if not kind and "\0" not in start.decode(encoding, "ignore"):
        return
    for what, endings in _BINARY_ENDINGS.items():
        if ending in endings:
            raise _not_read(what)
    if kind:
        raise ValueError(f"it is a .{kind} file, which is not read. Unpack it, or save it as CSV.")
    if ending not in _TEXT_ENDINGS:
        raise _not_read(f"a binary {ending} file")


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    """Open the one file in a zip archive. Folders and the notes that macOS adds do not count."""
    names = [it for it in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store", it)]
    if names and all(name.endswith(".npy") for name in names):
        raise _not_read("a duelsvm model" if "model.npy" in names else "a NumPy .npz archive")
    if "mimetype" in names:
        raise _not_read("an OpenDocument file")
    if len(names) != 1:
        raise ValueError(
            f"it is a zip archive of {len(names)} files ({listed(names)}). Unpack the one to read."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"it is a zip archive that cannot be opened: {error}.") from error


def _open_file(path: str, options: ReadOptions, expected: Expected, stack: ExitStack) -> Source:
    """Open a file or standard input. Whatever must be closed goes on the stack."""
    raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    file = outer = raw if hasattr(raw, "peek") else io.BufferedReader(raw)

    # Take off one layer of compression. A workbook is a zip archive too, but stays as it is.
    kind = filetype.guess_extension(file.peek(512))
    if kind in _DECOMPRESSORS:
        file = stack.enter_context(_DECOMPRESSORS[kind](file))
    elif file.peek(512).startswith(_ZIP):
        packed = file if file.seekable() else io.BytesIO(file.read())
        archive = stack.enter_context(zipfile.ZipFile(packed))
        if "[Content_Types].xml" in archive.namelist():
            return xlsx_table(packed, options, expected)
        file = stack.enter_context(_only_member(archive))
        path = file.name

    # Parquet and xlsx are read from their ends, which a pipe or a decompressor cannot seek.
    start = file.peek(512)
    if start.startswith(b"PAR1"):
        return parquet_table(file if file is outer and file.seekable() else io.BytesIO(file.read()))
    if start.startswith(_ZIP):
        return xlsx_table(io.BytesIO(file.read()), options, expected)
    for signature, what in _NOT_READ.items():
        if re.match(signature, start):
            raise _not_read(what)

    # It is text: ARFF, LIBSVM's format or a delimited table, whichever its first lines show.
    try:
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else options.encoding)
    except LookupError as error:
        raise ValueError(f"`encoding={options.encoding!r}` is not a text encoding.") from error
    stack.callback(text.detach)  # or it would close standard input
    _check_not_binary(start, path, options.encoding)

    # What follows the head is read either as lines or as blocks, by its format.
    lines: Iterator[str | None]
    is_live = expected.is_answered and file is outer and not file.seekable()
    if is_live:
        pipe = _LivePipe(file, text.encoding)
        head = pipe.head(expected)
        lines = pipe.lines()
        blocks = pipe.blocks()
    else:
        head = list(islice(text, HEAD_LINES))
        lines = text
        blocks = blocks_of(text)

    if any("\0" in line for line in head):
        raise UnicodeError
    if looks_like_arff(head):
        return arff_table(chain(head, filter(None, lines)), expected)
    if options.separator is None and not expected.is_one_text and looks_like_libsvm(head):
        return LibsvmFile(chain(head, lines))
    return delimited_table(head, blocks, options, expected, is_live)


# A pipe that stays open. Its writer may wait for each record's answer, so whatever has arrived is
# passed on without waiting for more.

PIECE_BYTES = 2**16
PIECES_AT_ONCE = 64
PAUSE_SECONDS = 0.001  # A silence this long is a pause.
HEAD_PAUSE_SECONDS = 0.25  # The first lines get longer, as they show the table's layout.
WAIT_SECONDS = 0.2  # Windows hears Ctrl-C only between waits.


def _has_a_record(lines: list[str], expected: Expected) -> bool:
    """Tell whether some first lines go past the header, and past any comments."""
    filled = [line for line in lines if line.strip()]
    records = []
    for place, line in enumerate(filled):
        fields = [field.strip("\"' ") for field in re.split(r"[,;|\t]", line.rstrip("\n"))]
        # ARFF and LIBSVM's format start so, but a record does too if it has the model's fields.
        may_be_comment = line.startswith(("#", "%", "@"))
        is_spaced = not (may_be_comment or expected.is_one_text)
        if expected.is_header(fields + line.split() if is_spaced else fields):
            return len(filled) > place + 1 + len(expected.subheaders)
        is_complete = expected.is_one_text or 1 < len(expected.names) <= len(fields)
        if is_complete or not may_be_comment:
            records.append(line)
        if is_complete and place + 1 == len(filled):
            return True
    return len(records) > 1 or any(map(str.isdigit, "".join(records)))


class _LivePipe:
    """The text of a pipe, in blocks of whole lines that end where the writer paused."""

    def __init__(self, file: io.BufferedReader, encoding: str) -> None:
        decoder = codecs.getincrementaldecoder(encoding)()
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._pending = ""  # text that has arrived, and has not been passed on
        self._has_ended = False
        self._pieces: Queue[bytes | OSError] = Queue(PIECES_AT_ONCE)
        self._pieces.put(file.read1())  # what looking at its first bytes has buffered
        # Only a thread can wait for a pipe on every system. It reads the raw file, as it would
        # otherwise still hold the buffer's lock when Python exits.
        threading.Thread(None, self._read, "duelsvm reader", [file.raw], daemon=True).start()

    def _read(self, raw: io.RawIOBase) -> None:
        try:
            while piece := raw.read(PIECE_BYTES):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)
        except ValueError:  # The command has ended, and closed the file.
            return

    def _until_pause(self, timeout: float) -> str:
        """Give the whole lines that come before the next pause; none, if nothing comes in time."""
        texts = [self._pending]
        while len(texts) <= PIECES_AT_ONCE and not self._has_ended:
            try:
                piece = self._pieces.get(timeout=timeout)
            except Empty:
                break
            if isinstance(piece, OSError):
                raise piece
            self._has_ended = not piece
            texts.append(self._decoder.decode(piece, self._has_ended))
            timeout = PAUSE_SECONDS
        text = "".join(texts)
        end = len(text) if self._has_ended else text.rfind("\n") + 1
        self._pending = text[end:]
        return text[:end]

    def head(self, expected: Expected) -> list[str]:
        """Give the first lines: `HEAD_LINES`, or fewer if the writer waits for an answer."""
        lines: list[str] = []
        while len(lines) < HEAD_LINES and not self._has_ended:
            block = self._until_pause(HEAD_PAUSE_SECONDS)
            lines.extend(io.StringIO(block))
            if not block and not self._pending and _has_a_record(lines, expected):
                break
        self._pending = "".join(lines[HEAD_LINES:]) + self._pending
        return lines[:HEAD_LINES]

    def blocks(self) -> Iterator[str]:
        """Give the rest, block by block."""
        while self._pending or not self._has_ended:
            block = self._until_pause(PAUSE_SECONDS if "\n" in self._pending else WAIT_SECONDS)
            if block:
                yield block

    def lines(self) -> Iterator[str | None]:
        """Give the rest line by line, with None at each pause."""
        yield None
        for block in self.blocks():
            yield from io.StringIO(block)
            yield None
