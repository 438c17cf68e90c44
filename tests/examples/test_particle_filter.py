import re

import numpy as np
import pytest
from PIL import Image, ImageColor

from examples import particle_filter


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_track_is_closer_than_the_echoes_and_is_drawn(capsys):
    particle_filter.main(["--particles", "1000", "--sweeps", "200"])
    echoes, estimate, difference = map(float, re.findall(r"(\S+) m\b", capsys.readouterr().out))
    assert estimate < echoes / 3
    assert difference < 1e-6
    with Image.open("track.png") as picture:
        pixels = np.asarray(picture)
    for colour in ("royalblue", "orange"):
        is_drawn = (pixels == ImageColor.getrgb(colour)).all(axis=-1)
        assert is_drawn[:450, 550:].sum() > 100, "the boat has sailed east of the radar"
        assert not is_drawn[:450, :450].any(), "and not yet west"


def test_resampling_follows_the_weights():
    weights = np.array([0.5, 0, 0.125, 0.375])
    chosen = particle_filter.resampled(np.arange(4), weights, 16, np.random.default_rng(0))
    assert np.bincount(chosen).tolist() == [8, 0, 2, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o track.txt", "cannot write track.txt: .*extension"),
        ("-n 1000 --sweeps 200 -o missing/track.png", "cannot write missing/track.png: No such file"),
    ],
)
def test_a_bad_output_ends_with_a_message(arguments, message):
    with pytest.raises(SystemExit, match=f"^error: {message}"):
        particle_filter.main(arguments.split())


def test_too_few_particles(capsys):
    with pytest.raises(SystemExit):
        particle_filter.main(["-n", "0"])
    assert "2 or more" in capsys.readouterr().err
