"""The search, on made-up candidates and a made-up clock."""

import itertools
from dataclasses import asdict

import pytest

from looptc.schedule.analysis.choices import choices_of
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.gpu.preferences import GpuPreferences
from looptc.tools.tuning import search
from looptc.tools.tuning.search import Candidate, Search


class World:
    """Building takes a second, and a call takes `cost(preferences)` milliseconds."""

    def __init__(self, monkeypatch, cost, consulted=("tile_rows", "fused_tiles")):
        self.cost, self.consulted, self.now, self.built = cost, consulted, 0.0, []
        monkeypatch.setattr(search, "perf_counter", lambda: self.now)

    def build(self, preferences):
        def time():
            seconds = self.cost(preferences) / 1000
            self.now += seconds
            return seconds

        self.now += 1
        self.built.append(preferences)
        return Candidate(preferences, self.consulted, time)

    def winner(self, seconds=1000):
        return Search(self.build(Preferences()), self.build).run(seconds, lambda: None)


def bowl(preferences):
    return 10 + abs(preferences.tile_rows - 3) + abs(preferences.fused_tiles - 32) / 4


def test_every_default_is_among_its_choices():
    for kind in (Preferences, GpuPreferences):
        assert all(value in choices_of(kind)[name] for name, value in asdict(kind()).items())


def test_changes_add_up_and_none_is_built_twice(monkeypatch):
    world = World(monkeypatch, bowl)
    assert world.winner() == Preferences(tile_rows=3, fused_tiles=32)
    assert len(set(world.built)) == len(world.built)


def test_preferences_that_the_scheduler_never_read_are_left_alone(monkeypatch):
    world = World(monkeypatch, bowl, consulted=["threads"])
    world.winner()
    assert world.built == [Preferences(), Preferences(threads=False)]


def test_the_search_ends_within_its_budget(monkeypatch):
    world = World(monkeypatch, bowl)
    assert bowl(world.winner(seconds=6)) < bowl(Preferences())
    assert world.now <= 6


def test_there_is_no_winner_without_time_for_a_comparison(monkeypatch):
    assert World(monkeypatch, bowl).winner(seconds=0.5) is None


def test_a_lucky_candidate_loses_the_final(monkeypatch):
    lucky = itertools.chain([1] * 3, itertools.repeat(11))
    world = World(monkeypatch, lambda p: 10 if p.threads else next(lucky), consulted=["threads"])
    assert world.winner() == Preferences()


@pytest.mark.parametrize(("cost", "threads"), [(9.9, True), (9, False)])
def test_only_a_clear_gain_replaces_the_automatic_schedule(monkeypatch, cost, threads):
    world = World(monkeypatch, lambda p: 10 if p.threads else cost, consulted=["threads"])
    assert world.winner().threads is threads


def test_a_machine_that_slows_down_does_not_favour_early_candidates(monkeypatch):
    world = World(monkeypatch, lambda p: bowl(p) * world.now)
    assert world.winner() == Preferences(tile_rows=3, fused_tiles=32)
