"""Runs steps of reading in threads of their own. Arrow lets the threads overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
_THREADS = 2


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes each item while the one before it is in use."""
    with ThreadPoolExecutor(1, "reader") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def side_by_side(work: Callable[[T], U], items: Iterable[T]) -> Iterator[tuple[T, U]]:
    """Each item with its result, in order. Only a few are in memory at a time."""
    items = iter(items)
    if len(first := [*islice(items, 2)]) < 2:  # A thread would cost more than a small file does.
        yield from ((item, work(item)) for item in first)
        return
    waiting: deque[tuple[T, Future[U]]] = deque()
    with ThreadPoolExecutor(_THREADS, "reader") as threads:
        for item in chain(first, items):
            waiting.append((item, threads.submit(work, item)))
            if len(waiting) > _THREADS:
                yield waiting[0][0], waiting.popleft()[1].result()
        yield from ((item, future.result()) for item, future in waiting)
