"""Splits large exports into chunks that share no history, so that each is applied, stored and released by itself."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import batched, chain

import numpy as np

from agreegate.core.arrays import Array
from agreegate.ingest.connectors.events import EventBatch, Task
from agreegate.ingest.connectors.history_set import HistorySet, list_link_keys
from agreegate.ingest.connectors.mapping import Mapping

CHUNK_LINKS = 4000  # a task and each of its annotations have one link
_TYPICAL_TASK_LINKS = 4
_LOOKUP_TASKS = 1000


def iterate_chunks[Histories: HistorySet](
    batches: list[EventBatch], mapping: Mapping, create_history_set: Callable[[], Histories]
) -> Iterator[tuple[Histories, list[EventBatch]]]:
    """Yield a history set with its histories loaded, and the part of ``batches`` that applies to it."""
    for chunk in _split_batches(batches, mapping, create_history_set):
        history_set = create_history_set()
        for batch in chunk:
            history_set.load_histories(batch, mapping)
        yield history_set, chunk


def _split_batches(
    batches: list[EventBatch], mapping: Mapping, create_history_set: Callable[[], HistorySet]
) -> Iterator[list[EventBatch]]:
    event_count = sum(len(batch.tasks) + len(batch.deleted_tasks) for batch in batches)
    if batches[0].is_webhook or event_count * _TYPICAL_TASK_LINKS <= CHUNK_LINKS:
        yield [replace(batch, tasks=list(batch.tasks)) for batch in batches]
        return
    # Deletions come first, so that a sync reaches its withdrawal limit before it has written much.
    deletions = [(index, id) for index, batch in enumerate(batches) for id in batch.deleted_tasks]
    starts = np.cumsum([len(deletions), *(len(batch.tasks) for batch in batches)])
    events = chain[Task | str]((id for _, id in deletions), *(batch.tasks for batch in batches))
    components, link_counts = _find_components(events, mapping, create_history_set)
    component_sizes = np.bincount(components, link_counts).astype(np.int64)
    chunk_ids = ((component_sizes.cumsum() - component_sizes) // CHUNK_LINKS)[components]
    order = chunk_ids.argsort(kind="stable")
    for indices in np.split(order, np.diff(chunk_ids[order]).nonzero()[0] + 1):
        deleted_indices, *task_indices, _ = np.split(indices, indices.searchsorted(starts))
        deleted_ids: list[list[str]] = [[] for _ in batches]
        for batch_index, id in map(deletions.__getitem__, deleted_indices.tolist()):
            deleted_ids[batch_index].append(id)
        yield [
            replace(batch, tasks=[batch.tasks[index] for index in (selected - start).tolist()], deleted_tasks=ids)
            for batch, selected, start, ids in zip(batches, task_indices, starts, deleted_ids, strict=False)
            if len(selected) or ids
        ]


def _find_components(
    events: Iterable[Task | str], mapping: Mapping, create_history_set: Callable[[], HistorySet]
) -> tuple[Array, Array]:
    """Return each event's connected component and its link count, both of shape (event_count,).

    An event is a task or a deleted task's id. A common link or item connects two, and components are numbered in
    order of their first event.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    hashes, degrees, link_counts = array("q"), array("q"), array("q")  # a collision only joins two components
    for group in batched(events, _LOOKUP_TASKS, strict=False):
        history_set = create_history_set()
        key_lists = [[f"task:{event}"] if isinstance(event, str) else list_link_keys(event) for event in group]
        history_set.fetch_links(chain.from_iterable(key_lists))
        for event, keys in zip(group, key_lists, strict=True):
            items = {link.item for link in map(history_set.links.get, keys) if link and link.item is not None}
            if isinstance(event, Task):
                items.add(history_set.resolve_item_id(event, mapping))
            hashes.extend(map(hash, (*keys, *(f"item:{item}" for item in items))))
            degrees.append(len(keys) + len(items))
            link_counts.append(len(keys) if isinstance(event, str) else 1 + len(event.annotations))
    event_count = len(degrees)
    distinct_hashes, key_nodes = np.unique(hashes, return_inverse=True)
    edges = np.arange(event_count).repeat(degrees), event_count + key_nodes
    node_count = event_count + len(distinct_hashes)
    graph = coo_array((np.ones(len(hashes), bool), edges), (node_count, node_count))
    return connected_components(graph, directed=False)[1][:event_count], np.array(link_counts)
