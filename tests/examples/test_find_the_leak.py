import re

import numpy as np
from PIL import Image, ImageColor

from examples import find_the_leak


def test_the_leak_is_found_and_drawn(capsys, tmp_path):
    find_the_leak.main(["-o", str(tmp_path / "leak.png")])
    found = re.findall(r"(\S+), and truly", capsys.readouterr().out)
    np.testing.assert_allclose(np.array(found, float), find_the_leak.TRUTH, atol=0.003)
    with Image.open(tmp_path / "leak.png") as picture:
        assert (np.asarray(picture) == ImageColor.getrgb("darkorange")).all(axis=-1).sum() > 300
