from types import SimpleNamespace

import psutil
import pytest

from unbulk._core.blocks import memory

V2 = {"memory.max": 900, "memory.current": 500, "memory.stat": "anon 400\ninactive_file 100"}
V1 = {"memory.limit_in_bytes": 900, "memory.usage_in_bytes": 500, "memory.stat": "total_inactive_file 100"}


@pytest.mark.parametrize(
    ("own", "folders", "left"),
    [
        ("0::/", {"": V2}, 500),
        ("0::/", {"": V2 | {"memory.max": "max"}}, 10_000),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": "max"}}, 500),
        ("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a", {"memory": V1}, 500),
        ("4:memory:/slurm/job", {"memory": V1 | {"memory.limit_in_bytes": 2**63}, "memory/slurm/job": V1}, 500),
    ],
)
def test_a_control_groups_limit_less_what_it_uses(own, folders, left, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own)
    for folder, files in folders.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10_000))
    assert memory.memory_bytes() == left


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="the system has no such limit")
def test_an_address_space_limit_less_what_is_mapped(monkeypatch):
    process = SimpleNamespace(rlimit=lambda _: (900, 900), memory_info=lambda: SimpleNamespace(vms=200))
    monkeypatch.setattr(psutil, "Process", lambda: process)
    assert memory.memory_bytes() == 700
