"""Extracts a page's prose and the default submissions of its forms, without a browser."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

_LITERAL_TAGS = {"code", "pre", "kbd", "textarea", "style"}
_TEXT_ATTRIBUTES = ("title", "alt", "aria-label", "data-confirm")


@dataclass
class Form:
    method: str
    action: str | None
    values: dict = field(default_factory=dict)  # a list of values per name
    editable_names: list = field(default_factory=list)
    buttons: list = field(default_factory=list)  # the attributes of each

    def add_value(self, name, value):
        self.values.setdefault(name, []).append(value)


class ParsedPage(HTMLParser):
    """``prose`` omits code, typed text and elements that are marked as English."""

    def __init__(self, response):
        super().__init__()
        self.prose, self.forms = [], []
        self._form = self._literal_tag = self._field_name = None
        self.feed(response.text)

    def find_form(self, field_name):
        return next(form for form in self.forms if field_name in form.values and form.method == "post")

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        self.prose += filter(None, map(attributes.get, _TEXT_ATTRIBUTES))
        if not self._literal_tag and (tag in _LITERAL_TAGS or (attributes.get("lang") == "en" and tag != "html")):
            self._literal_tag = tag
        if tag == "form":
            self._form = Form(attributes.get("method", "get"), attributes.get("action"))
            self.forms.append(self._form)
        elif self._form:
            self._read_control(tag, attributes)

    def handle_endtag(self, tag):
        if tag == self._literal_tag:
            self._literal_tag = None
        if tag == "form":
            self._form = None

    def handle_data(self, data):
        if self._literal_tag == "textarea" and self._form:
            self._form.values[self._field_name] = [data]
        elif not self._literal_tag and data.strip():
            self.prose.append(data.strip())

    def _read_control(self, tag, attributes):
        name, input_type, form = attributes.get("name"), attributes.get("type"), self._form
        if tag == "button":
            form.buttons.append(attributes)
        elif tag == "option" and ("selected" in attributes or self._field_name not in form.values):
            form.values[self._field_name] = [attributes["value"]]
        elif tag == "select":
            self._field_name = name
        elif input_type in ("checkbox", "radio"):
            if "checked" in attributes:
                form.add_value(name, attributes.get("value", "on"))
        elif tag in ("input", "textarea") and name and input_type != "file":
            self._field_name = name
            form.add_value(name, attributes.get("value") or "")
            if input_type != "hidden":
                form.editable_names.append(name)
