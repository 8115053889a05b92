"""Each format is read rightly, or refused by its name."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pytest

from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset

CSV = b"p,q,y\n1.5,2,a\n3.5,4,b\n5.5,6,a\n"
ARFF = """% Grown in 2020, by hand, in rows
@RELATION two words
@attribute 'leaf length' integer
@attribute bed {1,2}
@attribute sown date "yyyy-MM-dd"
@attribute herb {'sweet basil',rúcula}
@data
1.5,2,2020-03-01,'sweet basil'
% a remark
?,1,2020-03-05,rúcula
{0 4, 2 2020-03-09}
"""


@pytest.fixture
def read(tmp_path):
    def reading(content, **roles):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(str(tmp_path / "data"), ReadOptions(), Roles(**roles))

    return reading


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def saved(save):
    save(file := io.BytesIO(), np.eye(3))
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        bz2.compress(CSV, 1),
        zipped({"folder/": b"", "folder/a.csv": CSV, "__MACOSX/._a.csv": b"\0"}),
        lzma.compress(CSV),
        CSV.replace(b"p,", b"BMI,"),
    ],
    ids=["bzip2", "zip", "xz", "text that starts as a bitmap does"],
)
def test_a_file_is_known_by_its_content(content, read):
    assert read(content).rows.X.to_numpy().tolist() == [[1.5, 2], [3.5, 4], [5.5, 6]]


REFUSED = {
    "NumPy .npy": saved(np.save),
    "NumPy .npz": saved(np.savez),
    "pickle": pickle.dumps([1]),
    ".gz file, which is not read. Unpack it": zipped({"a.csv.gz": gzip.compress(CSV)}),
    ".tar file": gzip.compress(tarfile.TarInfo("a.csv").tobuf()),
    "zip archive of 2 files": zipped({"a.csv": CSV, "b.csv": CSV}),
    "cut short": zipped({"a.csv": CSV})[:-30],
    "damaged": bz2.compress(CSV)[:12] + bytes(60),
    "JSON": '{"p": 1, "y": "a"}\n{"p": 2, "y": "b"}\n',
    "Orange": "soil\twet\tok\ndiscrete\td\tno yes\n\t\tclass\n" + "a\tb\tno\nc\td\tyes\n" * 3,
    "precomputed kernel": "1 0:1 1:2 2:1 3:0\n2 0:2 1:1 2:3 3:1\n1 0:3 1:0 2:1 3:5\n",
    "Add the missing name": CSV.replace(b",y", b""),
    "line 8 is not valid ARFF": ARFF.replace("1.5,2,", "1.5,7,"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_read_is_named(cause, read):
    with pytest.raises(ValueError, match=cause):
        read(REFUSED[cause])


def test_arff_is_read_with_its_declared_types(read):
    dataset = read(ARFF)
    assert dataset.column_uses(dataset.encoder.fit(dataset.rows.X)) == {
        "leaf length": "number, 1 gap filled",
        "bed": "category of 2",
        "sown": "date",
        "herb": "labels",
    }
    np.testing.assert_array_equal(dataset.rows.X["leaf length"], [1.5, np.nan, 4])
    assert dataset.rows.y.tolist() == ["sweet basil", "rúcula", "sweet basil"]


def test_equal_numbers_are_one_class_in_libsvm_files(read):
    labels = read("+1 1:1\n1 1:2\n+1 1:3\n1.0 1:4\n-1 1:5\n").rows.y
    assert labels.tolist() == ["+1"] * 4 + ["-1"]


@pytest.mark.parametrize("role", ["groups", "time", "weight"])
def test_libsvm_files_have_no_named_columns(role, read):
    with pytest.raises(ValueError, match=f"`{role}` does not apply"):
        read("1 1:1\n2 1:2\n", **{role: "1"})
