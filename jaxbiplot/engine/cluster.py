"""Passes over a partitioned table: each worker runs the ordinary pass on its parts, and the results are merged."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce, wraps
from typing import Any, Concatenate

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table

_FAN_IN = 8


def on_parts(feed: Feed, job: Callable[[Feed], Any]) -> list[Any]:
    """The delayed `job(feed)` for each part. The job must pickle without the table."""
    numbers = feed.table.numbers
    assert isinstance(numbers, PartitionedStore)
    hollow = partial(Feed, device=feed.device, screen=feed.screen, filler=feed.filler, rivals=len(numbers.parts))
    return numbers.call(_on_part, hollow, job, along=(feed.weights, feed.beside, numbers.edges[:-1]))


def _on_part(numbers: Store, weights: Any, beside: Any, first: int, hollow: Any, job: Any) -> Any:
    table = Table(copy(numbers), numbers.names, "")  # A copy, so that what a pass caches is not left on the worker.
    return job(hollow(table, weights=weights, beside=beside, first=first))


def gather[T](feed: Feed, job: Callable[[Feed], T], merge: Callable[[T, T], T]) -> T:
    """`job(feed)`; or for a partitioned table its results for the parts, merged on the workers in row order."""
    numbers = feed.table.numbers
    if not isinstance(numbers, PartitionedStore):
        return job(feed)
    from dask import delayed

    tasks = on_parts(feed, job)
    while len(tasks) > 1:
        tasks = [delayed(_merged)(merge, *tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
    return numbers.compute(tasks)[0]


def add_lists(a: list[Any], b: list[Any]) -> list[Any]:
    return [one + other for one, other in zip(a, b, strict=True)]


def with_sums(merge: Callable[[Any, Any], Any], a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    """Two pairs as one: the first parts merged, and the second added."""
    return merge(a[0], b[0]), a[1] + b[1]


def _merged(merge: Any, *results: Any) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):
        return reduce(merge, results)


def by_parts[**P, T](merge: Any) -> Callable[[Callable[Concatenate[Feed, P], T]], Callable[Concatenate[Feed, P], T]]:
    """Makes a pass, written for a table in this process, run on the parts of a partitioned one."""

    def decorate(local: Callable[Concatenate[Feed, P], T]) -> Callable[Concatenate[Feed, P], T]:
        @wraps(local)
        def whole(feed: Feed, /, *arguments: P.args, **options: P.kwargs) -> T:
            if isinstance(feed.table.numbers, PartitionedStore):
                # Workers are sent the pass by name. A closure would bring copies of the kernels, to compile again.
                return gather(feed, partial(_apply, whole, arguments, options), merge)
            return local(feed, *arguments, **options)

        return whole

    return decorate


def _apply(function: Any, arguments: tuple[Any, ...], options: dict[str, Any], feed: Feed) -> Any:
    return function(feed, *arguments, **options)
