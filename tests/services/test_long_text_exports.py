"""An export's batches shrink for long texts."""

import orjson
from agreegate.core import limits
from agreegate.domain.selection import Filters
from agreegate.services.labels.listing import export_labels


def test_long_texts_are_exported_in_small_chunks_and_stay_with_their_items(api, project):
    texts = {str(item): str(item).ljust(limits.TEXT_LENGTH if item < 100 else 10, "x") for item in range(700)}
    keys = [(item, name) for item in texts for name in "abc"[: int(item) % 3 + 1]]
    rows = "".join(f"{item},{name},spam,{texts[item]}\n" for item, name in keys)
    project.upload_file(f"item,annotator,label,text\n{rows}".encode())

    chunks = list(export_labels(api.service.store, project.slug, Filters(), "jsonl"))

    exported = [
        (row["item"], row["annotator"], row["text"]) for row in map(orjson.loads, b"".join(chunks).splitlines())
    ]
    assert exported == [(item, name, texts[item]) for item, name in keys]
    assert max(map(len, chunks)) < 3 * limits.MIB
