"""The display names of operations, of their sources and of their summaries' keys."""

from agreegate.web.dashboard.i18n import gettext, gettext_noop

OPERATION_NAMES = {
    "project.create": gettext_noop("Created the project"),
    "project.update": gettext_noop("Changed the project's settings"),
    "guideline.publish": gettext_noop("Published a guideline version"),
    "questions.add": gettext_noop("Added questions"),
    "labels.record": gettext_noop("Sent labels"),
    "gold.record": gettext_noop("Recorded gold labels"),
    "items.register": gettext_noop("Registered items"),
    "import": gettext_noop("Imported files"),
    "import.revert": gettext_noop("Reverted an import"),
    "tool.webhook": gettext_noop("Delivered a webhook"),
    "tool.sync": gettext_noop("Synced a tool"),
    "tool.update": gettext_noop("Changed a tool's settings"),
    "held.settle": gettext_noop("Settled held labels"),
    "decisions.record": gettext_noop("Recorded decisions"),
    "decisions.accept": gettext_noop("Accepted suggestions"),
    "decisions.undo": gettext_noop("Undid decisions"),
    "annotators.update": gettext_noop("Changed annotators"),
    "annotators.merge": gettext_noop("Merged two annotators"),
    "annotators.erase": gettext_noop("Erased an annotator"),
    "policy.post": gettext_noop("Saved a policy"),
    "policy.waive": gettext_noop("Added a waiver"),
    "plan.create": gettext_noop("Created a sampling plan"),
    "release.create": gettext_noop("Created a release"),
    "token.create": gettext_noop("Created a token"),
    "token.revoke": gettext_noop("Revoked a token"),
    "member.update": gettext_noop("Changed a person's role"),
    "alert_target.create": gettext_noop("Added an alert target"),
    "alert_target.delete": gettext_noop("Removed an alert target"),
    "other": gettext_noop("Other"),
    "unknown": gettext_noop("Not recorded"),
}
SOURCE_NAMES = {
    "api": gettext_noop("API request"),
    "dashboard": gettext_noop("Dashboard form"),
    "files": gettext_noop("File upload"),
    "tool": gettext_noop("Connected tool"),
}
SUMMARY_NAMES = {
    "labels": gettext_noop("Labels"),
    "withdrawn": gettext_noop("Withdrawn or removed"),
    "refused": gettext_noop("Queued deliveries that were refused"),
    "gold": gettext_noop("Gold label"),
    "items": gettext_noop("Items added"),
    "texts": gettext_noop("Text"),
    "decisions": gettext_noop("Decision"),
    "version": gettext_noop("Guideline version"),
    "questions": gettext_noop("Question"),
    "annotators": gettext_noop("Annotator"),
    "policy": gettext_noop("Policy"),
    "release": gettext_noop("Release"),
    "tool": gettext_noop("Connected tool"),
    "settings": gettext_noop("Settings"),
    "role": gettext_noop("Role"),
    "id": gettext_noop("Identifier"),
    "import_id": gettext_noop("Import"),
}
_SETTING_NAMES = {
    "name": gettext_noop("Name"),
    "timezone": gettext_noop("Time zone"),
    "media_origins": gettext_noop("Allowed media origins"),
}


def translate_settings(names: list[str]) -> list[str]:
    return [gettext(_SETTING_NAMES[name]) for name in names]
