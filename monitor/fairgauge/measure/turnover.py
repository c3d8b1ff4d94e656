"""Finds groups whose people seem to be arriving under no name, or under a new one.

Source: fairgauge's own method; see docs/method.md. It builds on the normal approximation to a
difference of two Poisson counts.

The second group has lost 300 people, and `(unknown)`, in the last column, has gained as many:

>>> before, now = np.array([[1000, 500, 10]]), np.array([[1000, 200, 310]])
>>> lost_groups(now, before, named=np.array([True, True, False]), enough=30).tolist()
[[False, True, False]]
"""

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints

# Every group is tested at every evaluation. Chance would have to pass this bar twice at once: for
# the group that shrinks, and for those that grow.
_CLEAR_Z = 4.0
_GONE_SHARE = 0.25
_SHRUNK_SHARE = 0.9


def lost_groups(
    now: Ints,
    before: Ints,
    named: Bools,
    enough: int,
    risers_are_peers: bool = False,
    mix_may_differ: bool = False,
) -> Bools:
    """Which groups are lost, by row and group, from the people in a window and the one before.

    A group that had `enough` people is lost if it is gone, or has clearly shrunk beside the other
    such groups, while the unnamed and new groups have clearly gained half as many or more.

    A group that has doubled, as one does that comes back, is no measure of the others' shrinking.
    Bundles up to format 3 were made with `risers_are_peers`, and are verified with it.
    Where the `mix_may_differ`, as between two versions, such a group is no newcomer at all.
    """
    traffic = _ratio(now.sum(axis=1, keepdims=True), before.sum(axis=1, keepdims=True))
    usual = before * traffic
    established = named & (before >= enough)
    # Rare values come and go by chance. Taking in those that went cancels those that came.
    has_doubled = now > 2 * usual
    if mix_may_differ:
        has_doubled &= ~established
    is_newcomer = ~named | has_doubled | (~established & (2 * now < usual))
    newcomers_now, newcomers_usual = (
        (people * is_newcomer).sum(axis=1, keepdims=True) for people in (now, usual)
    )
    gain = newcomers_now - newcomers_usual
    grown = gain > _CLEAR_Z * np.sqrt(newcomers_usual * (1 + traffic))
    if not grown.any():
        return np.zeros(now.shape, bool)

    peers = established if risers_are_peers else established & ~is_newcomer
    rest_now, rest_before = (
        (people * peers).sum(axis=1, keepdims=True) - people * peers for people in (now, before)
    )
    pace = _ratio(rest_now, rest_before)
    expected = before * pace
    spread = np.sqrt(expected * (1 + pace) * (1 + _ratio(before, rest_before)))
    shrunk = (now < _SHRUNK_SHARE * expected) & (expected - now > _CLEAR_Z * spread)
    gone = (now < enough) & (now < _GONE_SHARE * usual)
    missing = np.where(gone, usual, expected) - now
    lost: Bools = established & (gone | shrunk) & grown & (2 * gain >= missing)
    return lost


def _ratio(top: Ints, bottom: Ints) -> Floats:
    return np.maximum(top, 0) / np.maximum(bottom, 1)
