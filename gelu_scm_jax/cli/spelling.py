"""Output in an encoding without Greek letters, as when it is redirected on Windows."""

import codecs
import io
import sys
import unicodedata

_SYMBOLS = {
    "∞": "inf",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "−": "-",
    "→": "->",
    "√": "sqrt ",
    "″": "''",
    "±": "+-",
    "×": "x",
    "…": "...",
}


def spell_out_missing_characters() -> None:
    codecs.register_error("spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell")


def _spell(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"]:
        text = words[-1].capitalize() if "CAPITAL" in words else words[-1].lower()
    else:
        text = _SYMBOLS.get(character, ascii(character)[1:-1])
    return text, error.start + 1
