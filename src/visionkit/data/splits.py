"""Stratified splits that keep groups together. Pure arithmetic on labels, groups and content digests."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from visionkit.errors import SettingsError

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class _Group:
    members: list[int]
    per_class: Counter[int]


def split_indices(
    labels: ArrayLike, groups: ArrayLike, keys: Sequence[str], held_out: float | int, seed: int
) -> tuple[Indices, Indices]:
    """The indices `(rest, held)`, each ascending.

    Groups queue in an order that their content decides, so listing order doesn't matter and a new picture
    displaces about one other. No class is held out whole; if nothing else is possible, `held` is empty.
    """
    sizes = Counter(np.asarray(labels).tolist())
    total = _held_count(held_out, len(keys))
    wanted = _shares(sizes, total)
    waiting = _queue(labels, groups, keys, seed)
    taken: Counter[int] = Counter()
    held: list[int] = []

    def fits(group: _Group) -> bool:
        return all(taken[label] + count <= wanted[label] for label, count in group.per_class.items())

    def comes_closer(group: _Group) -> bool:
        counts = group.per_class.items()
        closer = sum(count * (2 * (wanted[label] - taken[label]) - count) for label, count in counts) > 0
        return closer and len(group.members) < 2 * (total - len(held))

    def fills_up(group: _Group) -> bool:
        return len(held) + len(group.members) <= total

    def better_than_nothing(group: _Group) -> bool:
        return not held

    for welcome in (fits, comes_closer, fills_up, better_than_nothing):
        if welcome is better_than_nothing:
            waiting.sort(key=lambda group: len(group.members))
        passed_over = []
        for group in waiting:
            if welcome(group) and all(taken[label] + n < sizes[label] for label, n in group.per_class.items()):
                held += group.members
                taken.update(group.per_class)
            else:
                passed_over.append(group)
        waiting = passed_over
    is_held = np.zeros(len(keys), bool)
    is_held[held] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def fold_indices(labels: ArrayLike, groups: ArrayLike, keys: Sequence[str], folds: int, seed: int) -> Indices:
    """A fold number for each picture. Groups stay whole, and each class is spread evenly."""
    if folds < 2:
        raise SettingsError(f"folds must be at least 2, not {folds}.")
    fold_of = np.zeros(len(keys), np.int64)
    per_class: list[Counter[int]] = [Counter() for _ in range(folds)]
    totals = [0] * folds
    for group in sorted(_queue(labels, groups, keys, seed), key=lambda group: -len(group.members)):
        crowding = [sum(fold[label] * count for label, count in group.per_class.items()) for fold in per_class]
        *_, emptiest = min(zip(crowding, totals, range(folds), strict=True))
        fold_of[group.members] = emptiest
        per_class[emptiest].update(group.per_class)
        totals[emptiest] += len(group.members)
    return fold_of


def join_groups(copy_ids: ArrayLike, user_groups: Sequence[Hashable | None]) -> Indices:
    """A group id for each picture, shared by copies, by a user's groups and by their chains."""
    links = []
    for ids in (np.asarray(copy_ids).tolist(), user_groups):
        first: dict[Hashable, int] = {}
        links += [(first.setdefault(each, index), index) for index, each in enumerate(ids) if each is not None]
    return connected(len(user_groups), links)


def connected(count: int, links: Iterable[Sequence[int]]) -> Indices:
    """For each of `count` items, the lowest item that a chain of links joins it to."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and opening a dataset doesn't need it.

    one, other = np.array(list(links), np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count))
    _, component = csgraph.connected_components(graph, directed=False)
    lowest: Indices = np.unique(component, return_index=True)[1].astype(np.int64)[component]
    return lowest


def _held_count(held_out: float | int, count: int) -> int:
    if isinstance(held_out, Integral) and 0 < held_out < count:
        return int(held_out)
    if 0 < held_out < 1:
        return max(1, round(held_out * count))
    raise SettingsError(
        f"Hold out a fraction between 0 and 1, or a count below the {count:,} pictures, not {held_out}."
    )


def _shares(sizes: Counter[int], total: int) -> Counter[int]:
    """Share `total` among the classes by size: first one each, and never a class's last picture."""
    shares: Counter[int] = Counter()
    rate = total / max(1, sizes.total())
    claims = [(False, -size * rate, label) for label, size in sizes.items() if size > 1]
    heapq.heapify(claims)
    for _ in range(min(total, sizes.total() - len(sizes))):
        *_, label = heapq.heappop(claims)
        shares[label] += 1
        if shares[label] < sizes[label] - 1:
            heapq.heappush(claims, (True, shares[label] - sizes[label] * rate, label))
    return shares


def _queue(labels: ArrayLike, groups: ArrayLike, keys: Sequence[str], seed: int) -> list[_Group]:
    label_of = np.asarray(labels).tolist()
    members: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, group in enumerate(np.asarray(groups).tolist()):
        members[group].append(index)

    def ticket(indices: list[int]) -> bytes:
        # Hashing one member's key, not taking the lowest hash, which would send large groups to the front.
        return hashlib.blake2b(f"{seed}:{min(keys[index] for index in indices)}".encode()).digest()

    ordered = sorted(members.values(), key=ticket)
    return [_Group(indices, Counter(label_of[index] for index in indices)) for indices in ordered]
