"""Reads a text file however it was saved."""

import codecs
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 8 * 2**20
BYTE_ORDER_MARKS = {  # UTF-32's comes first, because it starts like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")
UNDECODED_BYTES = re.compile(r"[\udc80-\udcff]+")


class Text(NamedTuple):
    content: str
    encoding: str
    is_complete: bool  # false if the file goes on after MAX_BYTES


def read_text(path: Path, encoding: str | None = None) -> Text:
    """Raises OSError if the file cannot be read, and ValueError if it holds no text."""
    with path.open("rb") as file:
        data, is_complete = file.read(MAX_BYTES), not file.read(1)
    errors = "strict" if encoding else "surrogateescape"
    encoding = encoding or _guess_encoding(data)
    try:
        content = codecs.getincrementaldecoder(encoding)(errors).decode(data, final=is_complete)
    except LookupError:
        raise ValueError(f"there is no encoding called {encoding}") from None
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text: {error}") from None

    content, legacy_runs = UNDECODED_BYTES.subn(_as_windows_1252, content)
    content, controls = CONTROL_CHARACTERS.subn("", re.sub(r"\r+\n|\r", "\n", content))
    if controls > 1 + len(content) / 20:
        raise ValueError(f"{path} is not a text file")
    if not content.strip():
        raise ValueError(f"{path} is empty")
    encoding = "windows-1252" if legacy_runs else encoding
    return Text(unicodedata.normalize("NFC", content), encoding, is_complete)


def _guess_encoding(data: bytes) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of its spaces and Latin letters.
    even_zeros, odd_zeros = data[0::2].count(0), data[1::2].count(0)
    if abs(even_zeros - odd_zeros) > len(data) / 20:
        return "utf-16-be" if even_zeros > odd_zeros else "utf-16-le"
    return "utf-8"


def _as_windows_1252(match: re.Match[str]) -> str:
    """Bytes that are not UTF-8 are most often this, which includes Latin-1's letters."""
    return match[0].encode(errors="surrogateescape").decode("windows-1252", errors="replace")
