"""A profile's nests as points under the machine's roofs."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, floor, log10, sqrt

from looptc.tools.profiling.measurements import NestCost, Roofs
from looptc.tools.view.markup import Markup, shortened, svg, tag
from looptc.tools.view.units import duration, giga

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _TOP = 620, 320, 58, 40, 14


class Roofline:
    """Both axes are logarithmic."""

    def __init__(self, nests: dict[int, NestCost], roofs: Roofs) -> None:
        self._nests = {number: nest for number, nest in nests.items() if nest.bytes and nest.operations}
        self._roofs = roofs
        self._peak, self._bandwidth = roofs.operations_per_second / 1e9, roofs.bytes_per_second / 1e9
        ridge = self._peak / self._bandwidth
        points = [
            *map(_position, self._nests.values()),
            (ridge / 10, self._peak / 20),
            (ridge * 10, self._peak),
        ]
        self._x, self._y = (
            (log10(min(values) / 2), log10(max(values) * 2)) for values in zip(*points, strict=True)
        )

    def _at(self, intensity: float, speed: float) -> tuple[float, float]:
        across, up = (
            (log10(at) - low) / (high - low) for at, (low, high) in ((intensity, self._x), (speed, self._y))
        )
        return _LEFT + across * (_WIDTH - _LEFT - 20), _HEIGHT - _BOTTOM - up * (_HEIGHT - _BOTTOM - _TOP)

    def svg(self) -> Markup:
        return svg(
            _WIDTH, _HEIGHT, "Each nest under the machine's roofs", self._axes(), self._roof(), self._points()
        )

    def _axes(self) -> Iterator[Markup]:
        bottom, right = _HEIGHT - _BOTTOM, _WIDTH - 20
        yield tag("path.grid", d=f"M{_LEFT} {_TOP}V{bottom}H{right}")
        for power in _powers(*self._x):
            x = self._at(10.0**power, 1)[0]
            yield tag("path.grid", d=f"M{x:.0f} {_TOP}V{bottom}")
            yield tag("text.faint", f"{10.0**power:g}", x=x, y=bottom + 12)
        for power in _powers(*self._y):
            y = self._at(1, 10.0**power)[1]
            yield tag("path.grid", d=f"M{_LEFT} {y:.0f}H{right}")
            yield tag("text.end.faint", f"{10.0**power:g}", x=_LEFT - 6, y=y)
        yield tag("text", "operations per byte", x=(_LEFT + right) / 2, y=_HEIGHT - 9)
        yield tag("text", "Gop/s", transform=f"translate(8 {(bottom + _TOP) / 2}) rotate(-90)")

    def _roof(self) -> Iterator[Markup]:
        least = max(10 ** self._x[0], 10 ** self._y[0] / self._bandwidth)
        (x, y), (ridge, top) = (
            self._at(least, least * self._bandwidth),
            self._at(self._peak / self._bandwidth, self._peak),
        )
        yield tag("path.stroke.heavy.amber", d=f"M{x:.1f} {y:.1f}L{ridge:.1f} {top:.1f}")
        label = f"{giga(self._roofs.bytes_per_second)} GB/s"
        yield tag("text.end.solid.amber", label, x=(x + 2 * ridge) / 3 - 14, y=(y + 2 * top) / 3 - 8)
        for name, peak, style, lift in (
            ("float32", self._peak, "heavy", -9),
            ("float64", self._peak / 2, "dashed", 10),
        ):
            start, y = self._at(peak / self._bandwidth, peak)
            yield tag(f"path.stroke.blue.{style}", d=f"M{start:.1f} {y:.1f}H{_WIDTH - 20}")
            yield tag("text.end.solid.blue", f"{name}: {giga(peak * 1e9)} Gop/s", x=_WIDTH - 24, y=y + lift)

    def _points(self) -> Iterator[Markup]:
        slowest = max((nest.seconds for nest in self._nests.values()), default=1)
        for number, nest in self._nests.items():
            x, y = self._at(*_position(nest))
            title = tag("title", shortened(f"{duration(nest.seconds)}\n{nest.where or nest.block}", 300))
            dot = tag("circle.shape.heavy.green", cx=x, cy=y, r=7 + 6 * sqrt(nest.seconds / slowest))
            yield tag("g", title, dot, tag("text.strong", str(number), x=x, y=y))


def _powers(low: float, high: float) -> range:
    return range(ceil(low), floor(high) + 1)


def _position(nest: NestCost) -> tuple[float, float]:
    return nest.operations / nest.bytes, nest.operations / nest.seconds / 1e9
