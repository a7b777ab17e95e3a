import unicodedata

import pytest

import text_file
from text_file import read_text

TEXT = "Voilà l'été,\n\tdit Zoë.\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(data, encoding=None):
        (tmp_path / "text").write_bytes(data)
        return read_text(tmp_path / "text", encoding)

    return write_and_read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"]
)
def test_encodings_and_line_ends(read, encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)).content == TEXT


def test_decomposed_accents_are_joined(read):
    assert read(unicodedata.normalize("NFD", TEXT).encode()).content == TEXT


def test_a_stray_legacy_byte_spoils_nothing_else(read):
    assert read(TEXT.encode() + b"5 \x80").content == TEXT + "5 €"


def test_a_named_encoding(read):
    assert read("Привет".encode("koi8-r"), "koi8-r").content == "Привет"


def test_a_huge_file_is_cut_between_characters(read, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_BYTES", 5)
    assert read("ééééé".encode()) == ("éé", "utf-8", False)


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"", None, "is empty"),
        (b"\xef\xbb\xbf \r\n", None, "is empty"),
        (bytes(range(256)), None, "is not a text file"),
        (b"caf\xe9 noir", "utf-8", "is not utf-8 text"),
        (b"text", "klingon", "no encoding called klingon"),
    ],
)
def test_what_is_not_text_is_refused(read, data, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(data, encoding)
