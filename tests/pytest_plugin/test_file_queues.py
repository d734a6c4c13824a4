"""Under xdist, every supervised test is handed out once, with few changes of file."""

from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.pytest_plugin.supervised.scheduling import FileQueues


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.integers(1, 6), st.floats(0, 3))
def test_every_unit_is_handed_out_once_and_no_worker_returns_to_a_file(sizes, workers, seconds):
    files = [f"test_{number}.py" for number in range(len(sizes))]
    nodeids = [f"{f}::t{n}" for f, size in zip(files, sizes, strict=True) for n in range(size)]
    queues, handed = FileQueues(), {worker: [] for worker in range(workers)}
    for worker in handed:
        queues.add_worker(worker, files, files[worker % len(files)])
    unit_of = queues.split([*nodeids, "test_own.py::test_here"], workers)
    active = list(handed)
    while active:
        worker = active.pop(0)
        if unit := queues.next_unit(worker):
            handed[worker].append(unit)
            queues.note(unit, seconds)
            active.append(worker)
    assert list(unit_of) == nodeids
    assert sorted(unit for units in handed.values() for unit in units) == sorted(
        {*unit_of.values()}
    )
    for units in handed.values():
        used = [unit.partition("::")[0] for unit in units]
        assert used == sorted(used, key=used.index)
