"""The layouts of station files, and how each is known by its lines."""

import re
from enum import Enum

ID = rb"[\w-]{11}"
CLOUD_HEADER = b",".join(
    b'"?%s"?' % name for name in b"ID DATE ELEMENT DATA_VALUE M_FLAG Q_FLAG S_FLAG OBS_TIME".split()
)
PLACE = rb"(%s) ([ \d-]{3}\.\d{4}) ([ \d-]{4}\.\d{4}) ([ \d-]{4}\.\d)(?: |$)" % ID
HEAD_BYTES = 4096


def _comma_separated(*fields: bytes) -> bytes:
    return b",".join(b'(?:%s|"%s")' % (field, field) for field in fields)


DAILY_LINE = _comma_separated(ID, rb"\d{8}", rb"[A-Z0-9]{4}", rb"-?\d{1,6}", *[rb"[\w ]?"] * 3, rb"[\d. ]*")


class Layout(Enum):
    GHCNM = "GHCN-Monthly"
    USHCN = "USHCN or Northam"
    DLY = "GHCN-Daily"
    CSV = "GHCN-Daily CSV"
    INVENTORY = "station inventory"


_STARTS = {
    Layout.GHCNM: ID + rb"\d{4}[A-Z]{4}(?:[ \d-]{4}\d...){2}",
    Layout.USHCN: ID + rb" \d{4}(?: [ \d-]{4}\d[A-Za-z ]{2}.){11} [ \d-]{4}\d.{0,3}\s*$",
    Layout.DLY: ID + rb"\d{6}[A-Z][A-Z0-9]{3}(?:[ \d-]{4}\d...){2}",
    Layout.CSV: rb"(?:%s|(?i:%s))\s*$" % (DAILY_LINE, CLOUD_HEADER),
    Layout.INVENTORY: PLACE,
}
_ANY = re.compile(b"^(?:%s)" % b"|".join(b"(?P<%s>%s)" % (k.name.encode(), v) for k, v in _STARTS.items()), re.M)


def recognize(text: bytes) -> Layout | None:
    """The layout of a file that begins with this text, even if its first lines are damaged."""
    head = text[:HEAD_BYTES].lstrip()
    found = _ANY.search(head)
    if found is None:
        return None
    # Under a header of its own, a table is someone's copy, and nothing says that it is still in NOAA's units.
    own_header = found.start() and not re.match(rb".*\d{5}", head) and not re.search(CLOUD_HEADER, head)
    return None if own_header else Layout[str(found.lastgroup)]
