"""The `kit` fixture, and the `--whole` option that adds the tests marked `slow` or `whole`."""

import gc

import pytest
from helpers.kit import Kit

gc.set_threshold(50_000)  # as in a worker, since many tests import and compute as much


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    return Kit(tmp_path_factory.mktemp("kit"))


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="also run the tests that take minutes")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all of torch and OpInfo


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if any(map(item.get_closest_marker, ("slow", "whole")))]
    if left_out and not config.option.whole:
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
