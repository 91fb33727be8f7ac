"""Compressed files and zip archives, as other programs write them."""

import bz2
import gzip
import io
import lzma
import subprocess
import zipfile
from pathlib import Path

import pytest

TEXT = b"click,user,items,price\n" + b"".join(b"1,%d,%d|2,0.5\n" % (i * i % 99991, i) for i in range(30000))


class Pipe(io.BytesIO):
    """A zip that is written to this has each entry's sizes after its data."""

    def seek(self, *_):
        raise OSError


def zipped(files, method=zipfile.ZIP_DEFLATED, into=io.BytesIO):
    file = into()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def through(*command):
    return lambda data: subprocess.check_output(command, input=data)


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": through("zstd"),
    "pzstd": through("pzstd", "-q"),
}
CLUTTER = {"logs/": b"", "logs/.DS_Store": bytes(300000), "logs/a.csv": TEXT, "__MACOSX/logs/._a.csv": b"x"}


def same_as_plain(kjt, packed, piped=True):
    Path("plain").write_bytes(TEXT)
    Path("packed").write_bytes(packed)
    wanted = kjt("batch", "spec.json", "plain")
    assert kjt("batch", "spec.json", "packed") == wanted
    assert not piped or kjt("batch", "spec.json", "-", input=packed) == wanted


def refusal(kjt, packed):
    Path("packed").write_bytes(packed)
    return kjt.fails(1, "batch", "spec.json", "packed")


@pytest.mark.parametrize("name", COMPRESSORS)
def test_members_may_be_joined_padded_or_empty(kjt, spec, name):
    pack = COMPRESSORS[name]
    same_as_plain(kjt, pack(b"") + pack(TEXT[:200001]) + bytes(4) + pack(TEXT[200001:]) + bytes(512))


@pytest.mark.parametrize("name", COMPRESSORS)
def test_other_bytes_may_not_follow(kjt, spec, name):
    assert "data is damaged" in refusal(kjt, COMPRESSORS[name](TEXT) + b"1,2,3,4\n" * 9)
    assert "other bytes follow" in refusal(kjt, COMPRESSORS[name](TEXT) + b"\r\n")
    assert "compressed twice" in refusal(kjt, gzip.compress(COMPRESSORS[name](TEXT)))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_of_one_file_is_that_file(kjt, spec, method):
    same_as_plain(kjt, zipped(CLUTTER, method))


def test_a_zip_that_was_written_to_a_pipe(kjt, spec):
    same_as_plain(kjt, zipped(CLUTTER, into=Pipe))
    stored = zipped({"a.csv": TEXT}, zipfile.ZIP_STORED, Pipe)
    same_as_plain(kjt, stored, piped=False)
    assert "unpack it first" in kjt.fails(1, "batch", "spec.json", "-", input=stored)


@pytest.mark.parametrize("names", [["old.csv", "a.csv"], ["a.csv", "old.csv"]])
def test_only_the_entry_that_a_zip_lists_is_read(kjt, spec, names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, TEXT if name == "a.csv" else TEXT[:100000])
        archive.filelist.remove(archive.getinfo("old.csv"))
    same_as_plain(kjt, file.getvalue(), piped=False)


def test_hidden_entries_of_a_zip_need_no_size(kjt, spec):
    same_as_plain(kjt, zipped(CLUTTER, zipfile.ZIP_STORED, Pipe), piped=False)


@pytest.mark.parametrize("rest", [b"x" * 30, bytes(18)])
def test_a_zips_comment_may_look_like_its_end(kjt, spec, rest):
    comment = b"PK\5\6" + rest
    same_as_plain(kjt, zipped({"a.csv": TEXT})[:-2] + bytes([len(comment), 0]) + comment + bytes(9))


def test_zips_cannot_be_joined(kjt, spec):
    assert "data is damaged" in refusal(kjt, zipped({"a.csv": TEXT}) * 2)


def test_rarer_beginnings_are_known(kjt, spec):
    same_as_plain(kjt, b"\x5e*M\x18\1\0\0\0x" + COMPRESSORS["zstd"](TEXT))
    assert "xz -dc" in refusal(kjt, lzma.compress(TEXT[:99], lzma.FORMAT_ALONE, preset=0))


@pytest.mark.parametrize("left", range(5))
def test_a_member_may_begin_in_the_last_bytes_of_a_read(kjt, spec, left):
    def skipped(size):
        return b"P*M\x18" + size.to_bytes(4, "little") + b"x" * size

    first, rest = map(COMPRESSORS["zstd"], (TEXT[:99], TEXT[99:]))
    same_as_plain(kjt, skipped(2**16 - left - len(first) - 8) + first + skipped(4) + rest)


def test_a_zip_of_several_files_lists_them(kjt, spec):
    packed = zipped({"a.csv": TEXT, "b.csv": TEXT})
    for message in refusal(kjt, packed), kjt.fails(1, "batch", "spec.json", "-", input=packed):
        assert "several files (a.csv, b.csv)" in message
        assert "unzip -p" in message
    assert "...); unpack it" in refusal(kjt, zipped({f"part-{i}.csv": b"" for i in range(100)}))


def test_other_zips_are_refused_by_name(kjt, spec):
    assert "holds no file" in refusal(kjt, zipped({}))
    assert "holds no file" in refusal(kjt, zipped({"logs/": b""}))
    assert "Excel workbook" in refusal(kjt, zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}))
    assert "method 14" in refusal(kjt, zipped({"a.csv": b"a"}, zipfile.ZIP_LZMA))
    encrypted = bytearray(zipped({"a.csv": b"a"}))
    encrypted[6] |= 1
    assert "encrypted" in refusal(kjt, encrypted)


def test_a_decoders_window_is_limited(kjt, spec):
    same_as_plain(kjt, through("zstd", "--long=27")(TEXT))
    assert "limit of 128 MiB" in refusal(kjt, through("zstd", "--long=28")(TEXT))
    wide = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 192 << 20}]
    assert "limit of 128 MiB" in refusal(kjt, lzma.compress(b"a\n", filters=wide))
