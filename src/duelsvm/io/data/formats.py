"""Recognising the formats that are not read, so that each is refused by its name."""

import re

_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file",
    rb"\x93NUMPY": "a NumPy .npy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1\0|FEA1.{0,8}\0": "an Arrow or Feather file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"RD[XA]\d\n|X\n\0\0\0": "an R data file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"svm_type \w+\r?\n": "a LIBSVM model",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"[^\"]*\"\s*:|\[\s*[\[{])": "JSON",
    rb"(\xef\xbb\xbf)?\s*(?i:<\?xml|<!doctype|<html|<table)": "XML or HTML",
}
_ARCHIVES = {
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"\x04\x22\x4d\x18": "LZ4",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb".{257}ustar(\0|  \0)": "tar",
}
_ORANGE_TYPE = re.compile(r"|[dcst]|discrete|continuous|string|text|time|basket")
_ORANGE_ROLE = re.compile(r"(( |^)([cmiw]|class|meta|ignore|weight|\S+=\S+))*")


def not_read(what: str) -> ValueError:
    """Give the error for a format that is known but not read."""
    return ValueError(f"it is {what}, which is not read. Save the table as CSV, xlsx or Parquet.")


def check_signature(start: bytes) -> None:
    """Refuse a file by its first bytes."""
    for signature, what in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise not_read(what)
    for signature, what in _ARCHIVES.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"it is a {what} archive. Unpack it first.")


def check_not_orange(rows: list[list[str]]) -> None:
    """Refuse a table whose second and third lines give its columns' types and roles."""
    if len(rows) < 3 or not any(rows[1]) or not all(map(_ORANGE_ROLE.fullmatch, rows[2])):
        return
    types, roles = rows[1], rows[2]
    is_typed = all(map(_ORANGE_TYPE.fullmatch, types))
    # A type may also list a column's values. Single letters alone could be two rows of data.
    is_listed = all(" " in field or _ORANGE_TYPE.fullmatch(field) for field in types)
    is_marked = len(roles) < len(types) or any(len(field) != 1 for field in types + roles)
    if (is_typed and is_marked) or (is_listed and "class" in roles):
        raise ValueError(
            "it is in Orange's format, whose lines 2 and 3 give types and roles. "
            "Delete those two lines, and name the labels with --target."
        )
