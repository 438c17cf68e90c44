import os
import sys

import pytest

from looptc.support import cgroups, settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")


def version_1(quota):
    return {"cpu.cfs_quota_us": f"{quota}\n", "cpu.cfs_period_us": "100000\n"}


def version_2(quota):
    return {"cpu.max": f"{quota} 100000\n"}


@pytest.mark.parametrize(
    ("membership", "kind", "root", "groups", "expected"),
    [
        ("0::/", "cgroup2", "/", {}, 64),
        ("0::/", "cgroup2", "/", {"": version_2("max")}, 64),
        ("0::/", "cgroup2", "/", {"": version_2(150000)}, 2),
        ("0::/a/b:c", "cgroup2", "/", {"a/b:c": version_2(400000), "other": version_2(100000)}, 4),
        ("0::/a/b", "cgroup2", "/", {"a": version_2(300000), "a/b": version_2(800000)}, 3),
        ("0::/a", "cgroup2", "/", {"a": version_2(9900000), "a/child": version_2(100000)}, 64),
        ("0::/box/job", "cgroup2", "/box", {"": version_2(600000), "job": version_2(500000)}, 5),
        ("0::/elsewhere", "cgroup2", "/box", {"": version_2(600000)}, 6),
        ("1:cpu:/", "cgroup", "/", {"": version_1(-1)}, 64),
        ("1:cpu:/docker/1", "cgroup", "/docker/1", {"": version_1(50000)}, 1),
        (
            "2:cpu,cpuacct:/a/b\n1:cpuset:/c\n0::/c",
            "cgroup",
            "/",
            {"a": version_1(700000), "a/b": version_1(-1), "c": version_1(100000)},
            7,
        ),
    ],
)
def test_the_least_quota_of_its_own_group_and_those_above_limits_the_threads(
    monkeypatch, tmp_path, membership, kind, root, groups, expected
):
    top = tmp_path / "control groups"
    for group, files in groups.items():
        (top / group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (top / group / name).write_text(text)
    escaped = str(top).replace(" ", r"\040")
    mounts = (
        f"25 1 8:1 / / rw - ext4 /dev/sda1 rw\n36 25 0:30 {root} {escaped} rw shared:9 - {kind} none rw\n"
    )
    (tmp_path / "mountinfo").write_text(mounts)
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.delenv("LOOPTC_NUM_THREADS")
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    assert settings.thread_count() == expected


def test_there_is_no_quota_without_proc(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert cgroups.cpu_quota() is None
