"""The options and the preview that corrections share."""

from typing import TYPE_CHECKING

import click

from agreegate.cli.output.terminal import show_table

if TYPE_CHECKING:
    from agreegate.services.correction_effects import QuestionEffect

reason_option = click.option("--reason", help="Published in every later release, with annotators pseudonymized.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the effect, and store nothing.")


def show_effects(effects: list[QuestionEffect]) -> None:
    rows = []
    for effect in effects:
        before, after = effect["before"], effect["after"]
        values = ("undefined" if row["value"] is None else f"{row['value']:.3f}" for row in (before, after))
        counts = f"{before['labels']:,} -> {after['labels']:,}", f"{before['items']:,} -> {after['items']:,}"
        rows.append((effect["question"], effect["guideline"], *counts, f"{effect['metric']} {' -> '.join(values)}"))
    if rows:
        show_table(("Question", "Guideline", "Counted labels", "Labelled twice", "Agreement"), rows)
