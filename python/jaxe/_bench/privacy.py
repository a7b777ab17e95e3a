"""Takes out of a text what tells whose machine it came from."""

import contextlib
import os
import pwd
import re
import socket
import sys
from pathlib import Path

_PATH = "<path>"
_HOLDS_A_PATH = re.compile(r"_(DIR|PATH|FILE|FILENAMES?)$")
# These are the same on every machine.
_PUBLIC_PATH = re.compile(r"/(dev/(dri|dxg|nvidia)|sys/|etc/OpenCL/)")
# The name of a library or a source file says where a fault lies, and nothing of its user.
_PUBLIC_FILE = re.compile(r"lib[\w+-]+\.so[.\d]*|[\w-]+\.(py|cc|cpp|h|cl)(:\d+)*")
_ANY_PATH = re.compile(
    rf"""(?<=File ")[^"<\n]+(?=")"""  # in a traceback, where it may have spaces
    rf"""|(?:{_PATH}|(?<![\w/>])(?:~\w*|\.\.?)?(?=/[^\s/]))(?:/+[^\s/"'`,;()\[\]]*[^\s/"'`,;()\[\]:.])+"""
)
_IDENTIFIERS = {
    "<id>": r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{32,}\b"
    r"|\b([0-9a-f]{2}:){5}[0-9a-f]{2}\b",
    "<address>": r"[\w.+-]+@[\w-]+(\.[\w-]+)+|(?<![\w.])(\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)",
    r"\1<id>": r"\b((?:serial(?:[ _]?(?:number|no))?|uuid)\s*[:=]\s*)[\w-]+",
}


def _names() -> dict[str, str]:
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        entry = pwd.getpwuid(os.getuid())
        users += [entry.pw_name, entry.pw_gecos.partition(",")[0]]
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    hosts += [host.partition(".")[0] for host in hosts]
    return {**dict.fromkeys(users, "<user>"), **dict.fromkeys(hosts, "<host>")}


def _folders() -> list[str]:
    """Those that are known are found even if they have spaces, or are relative."""
    folders = [os.environ.get("HOME", ""), sys.prefix, str(Path(__file__).parents[2])]
    with contextlib.suppress(OSError):
        folders.append(str(Path.cwd()))
    for name, value in os.environ.items():
        if name.startswith("JAXE_") and _HOLDS_A_PATH.search(name):
            folders.append(value)
        elif name.startswith("JAXE_") and "/" in value:
            folders.append(value.rpartition("/")[0])
    return [folder.rstrip("/") for folder in folders if folder.strip("/.")]


def _without_folders(match: re.Match[str]) -> str:
    if _PUBLIC_PATH.match(match[0]):
        return match[0]
    file = match[0].rpartition("/")[2]
    return f"{_PATH}/{file}" if _PUBLIC_FILE.fullmatch(file) else _PATH


def _replace_words(text: str, replacements: dict[str, str]) -> str:
    words = sorted(filter(None, replacements), key=len, reverse=True)
    if not words:
        return text
    pattern = rf"(?<![^\W_])(?<!<)({'|'.join(map(re.escape, words))})(?![^\W_])"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def scrub(text: str) -> str:
    text = _replace_words(text, dict.fromkeys(_folders(), _PATH))
    text = _ANY_PATH.sub(_without_folders, text)
    for replacement, pattern in _IDENTIFIERS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return _replace_words(text, _names())


def scrub_setting(name: str, value: str) -> str:
    return _PATH if value and _HOLDS_A_PATH.search(name) else scrub(value)
