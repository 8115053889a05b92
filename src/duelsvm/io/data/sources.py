"""Opening whatever a command was given as its data."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.data.libsvm_data import LibsvmFile, looks_like_libsvm
from duelsvm.io.data.tables import (
    HEAD_LINES,
    Table,
    delimited_table,
    frame_table,
    parquet_table,
    xlsx_table,
)

Source = Table | LibsvmFile
BUNDLED = ("breast_cancer", "digits", "iris", "wine")
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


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
        bunch = fetch_openml(data_id=int(key), as_frame="auto", n_retries=1)
    except OSError as error:
        raise ValueError(f"it could not be downloaded: {error}") from error
    if np.ndim(bunch.target) != 1:
        raise ValueError("OpenML names no single target column for it.")
    data = bunch.data.toarray() if sp.issparse(bunch.data) else bunch.data
    frame = pd.DataFrame(data, columns=bunch.feature_names)
    return frame.assign(**{bunch.target_names[0]: bunch.target})


def _open_file(path: str, options: ReadOptions, known: Collection[str], stack: ExitStack) -> Source:
    file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    magic = file.peek(8)
    if magic.startswith((b"PK\x03\x04", b"PAR1")):
        file = file if file.seekable() else io.BytesIO(file.read())
        return xlsx_table(file, options, known) if magic[1:2] == b"K" else parquet_table(file)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an old or encrypted Excel file. Save it as .xlsx or as CSV.")
    for start, decompress in _DECOMPRESSORS.items():
        if magic.startswith(start):
            file = stack.enter_context(decompress(file))
    try:
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else options.encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is not a text encoding.") from error
    stack.callback(text.detach)  # or it would close standard input
    head = list(islice(text, HEAD_LINES))
    if any("\0" in line for line in head):
        raise UnicodeError
    if options.separator is None and looks_like_libsvm(head):
        return LibsvmFile(chain(head, text))
    return delimited_table(head, text, options, known)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which input a complaint is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if name == '-' else name}: {error}") from error


@contextmanager
def open_source(spec: str, options: ReadOptions, known: Collection[str] = ()) -> Iterator[Source]:
    """Open a file, "-", ``sklearn:NAME`` or ``openml:ID``. `known` names mark its header."""
    with naming(spec), ExitStack() as stack:
        try:
            if spec.startswith("sklearn:"):
                yield frame_table(_bundled(spec.removeprefix("sklearn:")))
            elif spec.startswith("openml:"):
                yield frame_table(_from_openml(spec.removeprefix("openml:")))
            else:
                yield _open_file(spec, options, known, stack)
        except UnicodeError as error:
            raise ValueError(
                f"it is not {options.encoding} text. Name its encoding with --encoding, "
                "such as cp1252 or utf-16."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
            raise ValueError(f"it is damaged or cut short: {error}") from error
