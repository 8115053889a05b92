"""Opening whatever a command was given as its data."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.columns.names import listed
from duelsvm.io.data.arff_data import arff_table, looks_like_arff
from duelsvm.io.data.arrivals import Arrivals
from duelsvm.io.data.delimited import HEAD_LINES, blocks_of, delimited_table, xlsx_table
from duelsvm.io.data.formats import check_signature, not_read
from duelsvm.io.data.header import Expected
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.data.libsvm_data import LibsvmFile, looks_like_libsvm
from duelsvm.io.data.parquet import parquet_folder, parquet_table
from duelsvm.io.data.tables import Table, frame_table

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
