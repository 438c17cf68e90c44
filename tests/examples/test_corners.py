import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from examples import corners

# A dark rectangle on white. Its corners are given as (row, column).
RECTANGLE = np.full((60, 90), 255, np.uint8)
RECTANGLE[15:40, 20:70] = 0
CORNERS = [(15, 20), (15, 69), (39, 20), (39, 69)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def marked_pixels(path):
    with Image.open(path) as picture:
        return (np.asarray(picture) == (0, 255, 0)).all(axis=-1)


def test_the_bundled_photograph():
    finished = subprocess.run([sys.executable, corners.__file__], capture_output=True, text=True, timeout=300)
    assert (finished.returncode, finished.stderr) == (0, "")
    scheduled = finished.stdout
    assert scheduled.startswith("Picture") and len(scheduled.splitlines()) < 15
    assert len(re.findall(r"^    for ", scheduled, re.MULTILINE)) == 1
    assert "# parallel" in scheduled
    assert "# vector of" in scheduled
    assert float(re.search(r"agrees with NumPy to (\S+)", scheduled)[1]) < 1e-6
    assert re.findall(r"^(\w+) +[\d.]+ ms", scheduled, re.MULTILINE) == ["NumPy", "looptc"]
    marks = marked_pixels("corners.png")
    assert marks[100:200, 230:340].any(), "the camera has corners"
    assert not marks[:50].any(), "the sky has none"


def test_the_corners_of_a_rectangle():
    found, _ = corners.find_corners(Image.fromarray(RECTANGLE), count=200)
    assert sorted(map(tuple, found)) == CORNERS


def transparent_surround():
    black = np.zeros_like(RECTANGLE)
    return Image.fromarray(np.dstack([black, black, black, 255 - RECTANGLE]))


FILES = {
    "grey.png": lambda: Image.fromarray(RECTANGLE),
    "colour.bmp": lambda: Image.fromarray(RECTANGLE).convert("RGB"),
    "palette.gif": lambda: Image.fromarray(RECTANGLE).convert("P"),
    "print.tif": lambda: Image.fromarray(RECTANGLE).convert("CMYK"),
    "alpha.png": transparent_surround,
    "grey_alpha.png": lambda: transparent_surround().convert("LA"),
    "deep.png": lambda: Image.fromarray(RECTANGLE.astype(np.uint16) * 200 + 1000),
    "float.tif": lambda: Image.fromarray(RECTANGLE / np.float32(255)),
}


@pytest.mark.parametrize("name", FILES)
def test_kinds_of_file(name):
    FILES[name]().save(name)
    np.testing.assert_array_equal(corners.read_photograph(name), np.dstack([RECTANGLE] * 3))


def test_a_photograph_taken_sideways_is_turned_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RECTANGLE).save("sideways.jpg", exif=exif)
    assert corners.read_photograph("sideways.jpg").size == (60, 90)


@pytest.mark.parametrize(("pixels", "count"), [(RECTANGLE, 3), (RECTANGLE[:5, :5], 0)], ids=["most", "blank"])
def test_the_users_file(pixels, count, capsys):
    Image.fromarray(pixels).save("mine.png")
    corners.main(["mine.png", "--output", "marked.png", "--count", "3"])
    assert f"Corners  {count}, marked in marked.png" in capsys.readouterr().out
    assert marked_pixels("marked.png").shape == pixels.shape
    assert marked_pixels("marked.png").any() == bool(count)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.png", "cannot read missing.png: No such file"),
        (".", "cannot read .: Is a directory"),
        ("notes.txt", "not a picture"),
        ("cut.png", "cannot read cut.png: .*truncated"),
        ("thin.png", "too small"),
        ("good.png -o good.png", "would replace good.png"),
        ("good.png -o marked.txt", "cannot write marked.txt: .*extension"),
        ("good.png -o missing/marked.png", "cannot write missing/marked.png: No such file"),
    ],
)
def test_bad_input_ends_with_a_message(arguments, message, tmp_path):
    Image.fromarray(RECTANGLE).save("good.png")
    Image.fromarray(RECTANGLE[:4]).save("thin.png")
    (tmp_path / "notes.txt").write_text("no picture")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:70])
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        corners.main(arguments.split())
    assert not (tmp_path / "corners.png").exists()
