"""Made-up lines in NOAA's layouts."""

import io
import tarfile

MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
A, B, C = "USC00000001", "US10box_002", "42500000003"


def _cells(values, flags, count, width):
    values = [*values, *[-9999] * (count - len(values))]
    return "".join(f"{value:{width}}{(flags or {}).get(position, ''):3}" for position, value in enumerate(values))


def ghcnm(station, year, values, flags=None, element="TAVG"):
    return f"{station}{year}{element}{_cells(values, flags, 12, 5)}"


def ushcn(station, year, values, flags=None):
    return f"{station} {year}{_cells(values, flags, 12, 6)}"


def dly(station, year, month, element, values, flags=None):
    return f"{station}{year}{month:02}{element}{_cells(values, flags, 31, 5)}"


def place(station, lat, lon, elev, rest):
    return f"{station} {lat:8.4f} {lon:9.4f} {elev:6.1f} {rest}"


def text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def write(path, lines):
    path.write_bytes(text(lines))
    return path


def archive(path, members):
    with tarfile.open(path, "w:gz" if path.suffix != ".tar" else "w") as tar:
        for name, lines in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text(lines))
            tar.addfile(member, io.BytesIO(text(lines)))
    return path
