"""``Projection.nbytes`` equals the memory that a projection retains."""

import gc
import random
import tracemalloc

import pytest
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.domain.scales import SCALES
from agreegate.domain.selection import Filters, Selection
from agreegate.storage.database import get_project_id
from agreegate.storage.log_reader import load_projection

CATEGORIES = [f"category-{index}" for index in range(8)]
ITEM_COUNT = 1_000


def simulate_value(rng, scale):
    category, start = rng.choice(CATEGORIES), rng.randrange(200)
    if scale.has_image_coordinates:
        return [{"category": category, "box": [start, start, start + 30, start + rng.randrange(20, 40)]}]
    if scale.has_objects:
        return [{"category": category, "start": start, "end": start + rng.randrange(1, 30)}]
    if scale.is_free_text:
        return " ".join(rng.choices(CATEGORIES, k=5))
    if scale.is_ranking or scale.is_multi_category:
        return rng.sample(CATEGORIES, 5)
    return category if scale.has_categories else rng.randrange(1, 5_000) / 10


def collect_garbage():
    while gc.collect():  # an object with a finalizer can take a second pass
        pass


def measure_projection(api, project, read):
    """Return the ``nbytes`` of a new projection after ``read``, and the bytes that deleting it frees."""
    position = api.service.store.get_position(project.slug)
    with api.service.store.database.open_connection() as db:
        read(load_projection(db, get_project_id(db, project.slug), position))  # imports modules, and fills caches
        collect_garbage()
        tracemalloc.start()
        try:
            projection = load_projection(db, get_project_id(db, project.slug), position)
            read(projection)
            reported_bytes = projection.nbytes
            collect_garbage()
            traced_bytes = tracemalloc.get_traced_memory()[0]
            del projection
            collect_garbage()
            return reported_bytes, traced_bytes - tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_nbytes_matches_the_traced_memory_on_every_scale(api, scale):
    question = {"name": "label", "scale": scale.name, "categories": CATEGORIES if scale.has_categories else []}
    project, rng = api.create_project(questions=[question]), random.Random(1)
    items = [{"item": f"item-{index}", "strata": {"url": f"/pages/{index}"}} for index in range(ITEM_COUNT)]
    project.send_labels(
        [item | {"annotator": name, "label": simulate_value(rng, scale)} for item in items for name in "abc"]
    )

    def read(projection):
        projection.items.get_code("item-1")
        compute_agreement(Selection(projection, Filters()))

    reported_bytes, freed_bytes = measure_projection(api, project, read)
    assert reported_bytes == pytest.approx(freed_bytes, rel=0.15)


def test_an_empty_question_allocates_nothing_per_item(api):
    questions = [{"name": name, "scale": "nominal", "categories": ["spam", "ham"]} for name in ("label", "empty")]
    project = api.create_project(questions=questions)
    project.send_cross_table({("spam", "ham"): ITEM_COUNT}, question="label")
    with api.service.store.get_snapshot(project.slug) as snapshot:
        labels = snapshot.projection.get_question_labels("empty")
        initial_bytes = labels.nbytes
        arrays = (labels.lengths, labels.active_lengths, labels.decided_codes)
        assert [set(array.get_view(ITEM_COUNT).tolist()) for array in arrays] == [{0}, {0}, {-1}]
        assert labels.nbytes == initial_bytes < 4 * ITEM_COUNT
