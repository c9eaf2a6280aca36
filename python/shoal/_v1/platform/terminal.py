"""Shows names, and messages that quote them, as text that a terminal does not act on."""

import re
import sys

# Control characters, line separators, the marks that reorder text, and undecodable bytes.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The engine indents the later lines of a message.
_CONTINUATION = "\n  "


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code - 0xDC00:02x}"
    # JSON may hold those above the space, and stays valid with this spelling of them.
    return ascii(match[0])[1:-1] if code < 0x20 else f"\\u{code:04x}"


def printable(text: object) -> str:
    """One line, in which each control character is spelt as in a Python literal."""
    return _CONTROLS.sub(_escape, str(text))


def print_error(message: str) -> None:
    """Writes on standard error. Only a line break that an indent follows is kept."""
    lines = map(printable, message.split(_CONTINUATION))
    print(_CONTINUATION.join(lines), file=sys.stderr, flush=True)
