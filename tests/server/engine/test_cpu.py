import pytest

from affineur.engine import cgroups, cpu

UNIT = r"/system.slice/help\x2ddesk.service"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("group", "mounted", "quotas", "threads"),
    [
        ("/", "/", {}, 8),
        ("/", "/", {"": None}, 8),
        ("/", "/", {"": 2.5}, 3),
        ("/", "/", {"": 64}, 8),
        (UNIT, "/", {UNIT: 0.5, "/system.slice": 4}, 1),
        (UNIT, "/", {UNIT: None, "/system.slice": 4, "/user.slice": 1}, 4),
        (UNIT, UNIT, {"": 2}, 2),  # a container that sees its own group as the root of the mount
        (f"{UNIT}/inner", UNIT, {"": 6, "/inner": 5}, 5),
    ],
)
def test_threads_follow_the_affinity_and_every_cgroup_quota(
    version, group, mounted, quotas, threads, tmp_path, monkeypatch
):
    for name, cores in quotas.items():
        folder = tmp_path / f"mount{name}"
        folder.mkdir(parents=True, exist_ok=True)
        quota = cores and int(cores * 100_000)
        v1 = {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 100_000}
        for file, content in (v1 if version == 1 else {"cpu.max": f"{quota or 'max'} 100000"}).items():
            (folder / file).write_text(f"{content}\n")
    groups = f"3:cpuset:/\n2:cpu,cpuacct:{group}\n0::/\n" if version == 1 else f"0::{group}\n"
    source = "cgroup cgroup rw,cpu,cpuacct" if version == 1 else "cgroup2 cgroup2 rw"
    root = mounted.replace("\\", r"\134")
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(
        f"23 1 8:1 / / rw - ext4 /dev/sda1 rw\n33 23 0:30 {root} {tmp_path}/mount rw shared:9 - {source}\n"
    )
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert cpu.available_threads() == threads
