"""Projects of simulated labels, each of which the default gate blocks for one cause."""

import itertools

from tests.gating import build_pair_counts, post_policy, publish_guideline
from tests.studio import LabelStudioSimulator, deliver_webhooks

AGREEING = build_pair_counts(600, 0)
# A third label gives every item a majority, so that blank final labels do not block as well.
RANDOM_WITH_MAJORITY = {("spam", "spam", "ham"): 30, ("ham", "ham", "spam"): 30}


def add_weak_stratum(project, name="email"):
    project.send_cross_table(AGREEING, strata={"source": "web"})
    project.send_cross_table(RANDOM_WITH_MAJORITY, "bad", strata={"source": name})


def add_weak_missing_stratum(project):
    project.send_cross_table(AGREEING, strata={"source": "web"})
    project.send_cross_table(RANDOM_WITH_MAJORITY, "bad")


def add_weak_period(project):
    project.send_cross_table(AGREEING, "early", labeled_at="2026-04-06T12:00:00Z")
    project.send_cross_table(RANDOM_WITH_MAJORITY, "bad", labeled_at="2026-04-14T12:00:00Z")
    project.send_cross_table(build_pair_counts(200, 2), "late", labeled_at="2026-04-21T12:00:00Z")


def add_weak_targeted(project):
    project.send_cross_table(build_pair_counts(600, 2))
    project.send_cross_table(RANDOM_WITH_MAJORITY, "bad", sample="targeted")


def add_weak_relabeling(project):
    project.send_cross_table(RANDOM_WITH_MAJORITY, "pilot")
    publish_guideline(project)
    project.send_cross_table(RANDOM_WITH_MAJORITY, "pilot")
    project.send_cross_table(build_pair_counts(600, 2))


def add_weak_annotator(project):
    project.send_cross_table(build_pair_counts(1200, 0))
    rows = [{"item": f"item-{n}", "annotator": "z", "label": ("spam", "ham")[n % 2]} for n in range(540, 660)]
    project.send_labels([*rows, {"item": "alone", "annotator": "z", "label": "spam"}])


def add_weak_gold(project):
    project.send_cross_table(AGREEING)
    gold = [{"item": f"item-{n}", "label": "ham" if n < 300 else "spam"} for n in range(260, 340)]
    project.post("/gold", {"labels": gold})


def add_weak_category(project):
    project.send_cross_table(build_pair_counts(1000, 0) | {("spam", "spam", "rare"): 30, ("ham", "ham", "rare"): 30})


def add_unsampled_stratum(project):
    project.send_cross_table(build_pair_counts(200, 0), strata={"language": "en"})
    project.send_cross_table({("spam",): 200}, "single", strata={"language": "ar"})


def add_small_sample(project):
    project.send_cross_table(build_pair_counts(70, 0))
    project.send_cross_table({("spam",): 3000, ("ham",): 3000}, "single")


def add_unresolved(project):
    project.send_cross_table(build_pair_counts(900, 60) | {("spam", "spam", "ham"): 5})


def add_annotator(project, annotator_id):
    project.send_cross_table(build_pair_counts(200, 0))
    project.send_labels([{"item": "item-0", "annotator": annotator_id, "label": "spam"}])


def add_duplicate_id(project):
    add_annotator(project, "a (1)")


def add_undeclared_model(project):
    add_annotator(project, "gpt-4o")


def add_dependent_labels(project):
    studio = LabelStudioSimulator()
    for task, user in itertools.product(range(1, 71), (7, 8)):
        deliver_webhooks(
            project, studio.create_annotation(task, user, ("spam", "ham")[task % 2], parent_prediction=task)
        )


def add_failed_pilot(project):
    project.send_cross_table(RANDOM_WITH_MAJORITY, "pilot")
    publish_guideline(project)
    project.send_cross_table(build_pair_counts(200, 0), "fresh")


def add_failed_stratum_rule(project):
    project.send_cross_table(build_pair_counts(600, 2), strata={"source": "web"})
    project.send_cross_table(RANDOM_WITH_MAJORITY, "bad", strata={"source": "email"})
    post_policy(project, {"metric": "krippendorff_alpha", "min": 0.667, "per": "stratum:source"})


def add_failed_gold_rule(project):
    add_weak_gold(project)
    post_policy(project, {"metric": "gold_accuracy", "min": 0.9, "per": "annotator"})


def add_inapplicable_rule(project):
    project.send_cross_table({("spam",) * 3: 50, ("ham",) * 3: 50})
    post_policy(project, {"metric": "cohen_kappa", "min": 0.6})
