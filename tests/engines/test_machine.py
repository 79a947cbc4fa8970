"""Cores and memory, from cgroup files laid out as Docker, Kubernetes and systemd have them."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from graphmill.engines import machine

GB = 10**9
HOST = 64, 500 * GB, 400 * GB
V1_UNLIMITED = 9223372036854771712
OTHER_MOUNTS = """\
22 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw
23 22 0:21 / /mnt/caf\udce9\\040disk rw - tmpfs  rw
"""


class Container:
    def __init__(self, folder):
        self.folder = folder
        (folder / "mountinfo").write_bytes(os.fsencode(OTHER_MOUNTS))

    def join(self, controllers, group, mounted_from="/"):
        """Become a member of `group`, and give the mount point. No `controllers` means v2."""
        point = self.folder / (controllers or "unified")
        kind = f"cgroup cgroup rw,{controllers}" if controllers else "cgroup2 cgroup2 rw,nsdelegate"
        with (self.folder / "mountinfo").open("a") as mounts:
            print(f"30 22 0:26 {mounted_from} {point} ro,nosuid master:4 - {kind}", file=mounts)
        with (self.folder / "cgroup").open("a") as groups:
            print(f"{4 if controllers else 0}:{controllers}:{group}", file=groups)
        return point


def write(folder, controller, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / f"{controller}.{name}").write_text(f"{text}\n")


def seen():
    return machine.available_cores(), machine.total_memory(), machine.available_memory()


@pytest.fixture
def container(tmp_path, monkeypatch):
    cores, total, available = HOST
    memory = SimpleNamespace(total=total, available=available)
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    return Container(tmp_path)


@pytest.mark.parametrize(
    ("quota", "cores"),
    [("max 100000", 64), ("50000 100000", 1), ("250000 100000", 3), ("8000 1000", 8), ("99 1", 64)],
)
def test_a_quota_is_rounded_up_and_adds_no_cores(container, quota, cores):
    write(container.join("", "/"), "cpu", max=quota)
    assert machine.available_cores() == cores


def test_v2_counts_tmpfs_but_not_cached_files(container):
    stat = f"anon {GB}\nfile {6 * GB}\nshmem {GB}\nactive_file {2 * GB}\ninactive_file {3 * GB}"
    write(container.join("", "/"), "memory", max=8 * GB, current=7 * GB, stat=stat)
    assert seen() == (64, 8 * GB, 6 * GB)


def test_the_tightest_ancestor_binds_and_siblings_use_its_memory(container):
    top = container.join("", "/pods/pod/cri:job")
    write(top / "pods", "cpu", max="400000 100000")
    write(top / "pods", "memory", max=20 * GB, current=18 * GB)
    write(top / "pods/pod", "cpu", max="max 100000")
    write(top / "pods/pod", "memory", max="max", current=GB)
    write(top / "pods/pod/cri:job", "cpu", max="600000 100000")
    write(top / "pods/pod/cri:job", "memory", max=8 * GB, current=GB)
    write(top / "pods/other", "cpu", max="100000 100000")
    assert seen() == (4, 8 * GB, 2 * GB)


@pytest.mark.parametrize(("mounted_from", "own"), [("/", "docker/abc"), ("/docker/abc", ".")])
def test_v1_beside_an_empty_v2(container, mounted_from, own):
    container.join("", "/")
    write(container.join("cpuset", "/"), "cpu", cfs_quota_us=1, cfs_period_us=1)
    cpu = container.join("cpu,cpuacct", "/docker/abc", mounted_from)
    write(cpu / own, "cpu", cfs_quota_us=200000, cfs_period_us=100000)
    memory = container.join("memory", "/docker/abc", mounted_from)
    stat = f"inactive_file 0\ntotal_inactive_file {GB}\ntotal_active_file {GB}"
    write(memory / own, "memory", limit_in_bytes=4 * GB, usage_in_bytes=3 * GB, stat=stat)
    assert seen() == (2, 4 * GB, 3 * GB)


def test_v1_without_limits(container):
    write(container.join("cpu", "/"), "cpu", cfs_quota_us=-1, cfs_period_us=100000)
    write(container.join("memory", "/"), "memory", limit_in_bytes=V1_UNLIMITED, usage_in_bytes=GB)
    assert seen() == HOST


def test_another_groups_mount_is_ignored(container):
    write(container.join("", "/ours", mounted_from="/theirs"), "cpu", max="100000 100000")
    assert seen() == HOST


def test_a_group_past_its_limit_has_nothing_left(container):
    write(container.join("", "/"), "memory", max=GB, current=2 * GB)
    assert machine.available_memory() == 0


def test_a_mac_has_neither_cgroups_nor_affinity(container, monkeypatch):
    (container.folder / "mountinfo").unlink()
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    assert seen() == HOST


@pytest.mark.parametrize(
    ("quota", "before", "after"), [("3 1", None, "3"), ("3 1", "5", "5"), ("max 1", None, None)]
)
def test_libraries_are_told_of_a_quota_unless_the_user_chose(
    container, monkeypatch, quota, before, after
):
    write(container.join("", "/"), "cpu", max=quota)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": before} if before else {})
    machine.limit_library_threads()
    assert os.environ.get("OMP_NUM_THREADS") == after


def test_arrow_and_torch_start_no_more_threads_than_the_quota(tmp_path):
    write(Container(tmp_path).join("", "/"), "cpu", max="100000 100000")
    code = f"""
import pathlib
from graphmill.engines import machine
machine._PROCESS = pathlib.Path({str(tmp_path)!r})
machine.limit_library_threads()
import pyarrow, torch
print(pyarrow.cpu_count(), torch.get_num_threads())
"""
    unset = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    assert subprocess.check_output([sys.executable, "-c", code], env=unset).split() == [b"1", b"1"]
