"""Turns a skip-list entry into a pytest mark, for the items that are not the kit's cases."""

from __future__ import annotations

from collections.abc import Collection

import pytest

from conformance.config.skiplist import SkipLists
from conformance.model import Status


def apply_skiplists(
    item: pytest.Item, skiplists: SkipLists, survivable: Collection[Status]
) -> None:
    """Mark a listed item as a strict xfail, or skip it if the run would not survive its failure."""
    if excuse := skiplists.for_test(item.nodeid):
        if excuse.expects in survivable:
            item.add_marker(pytest.mark.xfail(reason=excuse.reason, strict=True))
        else:
            item.add_marker(pytest.mark.skip(reason=excuse.reason))
