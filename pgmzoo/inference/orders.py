"""Orders in which to sum out variables. Each one's neighbours become neighbours of each other."""

import heapq
from collections.abc import Callable, Collection, Iterator

Around = dict[int, set[int]]  # Each variable's neighbours, itself included.


def eliminate(
    around: Around, cost: Callable[[int], float], kept: Collection[int] = ()
) -> Iterator[tuple[int, set[int]]]:
    """Always the cheapest variable, and its neighbours at that time. `around` is used up."""
    queue = sorted((cost(v), v) for v in around if v not in kept)
    while queue:
        noted, variable = heapq.heappop(queue)
        if variable not in around:
            continue
        if (now := cost(variable)) > noted:
            heapq.heappush(queue, (now, variable))
            continue
        left = around.pop(variable) - {variable}
        yield variable, left
        for v in left:
            around[v] |= left
            around[v].remove(variable)
        for v in left.difference(kept):
            heapq.heappush(queue, (cost(v), v))
