"""Applies the service's write rules to a projection that has no database."""

from collections.abc import Iterable

from agreegate.core import timestamps
from agreegate.domain.changes import Changes, Guideline
from agreegate.domain.projection import Projection
from agreegate.domain.questions import Question
from agreegate.ingest.batch import Batch
from agreegate.ingest.planner import WritePlan, plan_write


def create_projection(questions: Iterable[Question], versions: Iterable[str] = ("v1",)) -> Projection:
    projection, questions = Projection(), tuple(questions)
    projection.apply_changes(Changes([Guideline(version, questions, position=1) for version in versions]), 1)
    return projection


def apply_batch(projection: Projection, batch: Batch) -> WritePlan:
    plan = plan_write(projection, batch, timestamps.get_now(), projection.position + 1)
    projection.apply_changes(plan.changes, projection.position + 1)
    return plan
