from dataclasses import dataclass

import numpy as np
import pytest

from looptc.symbolic.fingerprint import Fingerprint


@dataclass(eq=False)
class Link:
    parts: tuple = ()


def test_look_alikes_differ():
    shared, zeros = Link(), np.zeros(4, np.int32)
    values = [1, True, 1.0, "1", b"1", (1,), ((1,),), ("a", "b"), ("a,b",), 0.0, -0.0, np.float32(0), None]
    values += [
        (shared, shared),
        (Link(), Link()),
        zeros,
        zeros + 1,
        zeros.reshape(2, 2),
        zeros.view(np.float32),
    ]
    assert len({Fingerprint(value).digest for value in values}) == len(values)


def test_depth_is_no_limit_and_shared_parts_are_read_once():
    def diamonds(depth):
        link = Link()
        for _ in range(depth):
            link = Link((link, link))
        return Fingerprint(link).digest

    assert diamonds(3000) == diamonds(3000) != diamonds(3001)


def test_what_it_cannot_see_into_is_never_passed_over():
    with pytest.raises(AssertionError, match="no fingerprint"):
        Fingerprint(Link((object(),)))
