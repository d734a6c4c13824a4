"""The kit respects a container's memory limit, and notices when a worker has grown."""

from unittest.mock import Mock

import psutil
import pytest

from conformance.system import heap, machine


def test_memory_keeps_within_a_container_s_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    assert machine.memory() == psutil.virtual_memory().total
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "memory.stat").write_text("anon 2000\nfile 1000\n")
    assert (machine.memory(), machine.free_memory()) == (5000, 3000)


@pytest.mark.parametrize("libc", ["glibc", ""], ids=["glibc", "macos-or-windows"])
@pytest.mark.parametrize(("compiled", "grown"), [(True, True), (False, False)])
def test_a_first_graph_does_not_raise_the_limit_of_growth(compiled, grown, libc, monkeypatch):
    monkeypatch.setattr(heap.platform, "libc_ver", lambda: (libc, ""))
    monkeypatch.setattr(heap.ctypes, "CDLL", lambda _: Mock())
    monkeypatch.setattr(heap, "own_memory", lambda: 2**29)
    fresh = heap.Heap()
    monkeypatch.setattr(heap, "own_memory", lambda: 3 * 2**29)
    assert fresh.has_grown(compiled, can_collect=lambda: True) is grown


def test_no_garbage_is_collected_beside_an_unusable_device(monkeypatch):
    monkeypatch.setattr(heap.ctypes, "CDLL", lambda _: Mock())
    monkeypatch.setattr(heap.gc, "collect", collect := Mock())
    monkeypatch.setattr(heap, "own_memory", Mock(side_effect=[2**29, *[2**31] * 4]))
    assert heap.Heap().has_grown(compiled=True, can_collect=lambda: False) is True
    collect.assert_not_called()
