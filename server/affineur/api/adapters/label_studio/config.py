"""Label Studio's labelling configuration: where a task's text is, and what its choices are called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from affineur.console import listing
from affineur.errors import InputError
from affineur.files.labels import label_key
from affineur.files.subject import join
from affineur.files.table import cell_at
from affineur.text.validation import text_problem
from affineur.types import Columns, Text

VARIABLE = re.compile(r"\$(\w+(?:\.\w+|\[\d+\])*)")  # $subject, $ticket.subject, $messages[0].body
INDEXED = re.compile(r"([^[]+)\[(\d{1,9})\]\.?(.*)")


@dataclass(frozen=True)
class Control:
    """The <Choices> tag that holds our labels."""

    name: str
    to_name: str
    text_keys: list[str]  # in a task's data
    pair_key: str | None
    choices: dict[str, str]  # for each of our labels that it offers, what results call it: its alias, or its value

    def text(self, data: Mapping[str, Any]) -> Text | None:
        """Return a task's text, as the model's training file would have given it, if it has one."""

        def joined(keys: Sequence[str | None]) -> str:
            parts = (_value_at(data, key) for key in keys if key)
            return join(part for part in parts if isinstance(part, str))

        first = joined(self.text_keys)
        second = joined([self.pair_key])
        text: Text = (first, second) if first and second else first
        return None if text_problem(text) else text


def find_control(config: str, labels: Sequence[str], columns: Columns) -> Control:
    """Return the <Choices> of a <Text> that offers the most of these labels, whatever their case and spacing."""
    try:
        root = ElementTree.fromstring(config, forbid_dtd=True)
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(f"The labelling configuration is not plain XML: {error}.") from None
    keys = {tag.get("name"): _keys(tag.get("value", "")) for tag in root.iter("Text") if tag.get("valueType") != "url"}
    shown = [key for each in keys.values() for key in each]
    # A model trained on several columns reads the <Text> tags that show them.
    joined = list(columns.text) if len(columns.text) > 1 and set(columns.text) <= set(shown) else None
    pair = next((key for key in (columns.pair, "text_pair") if key and key in shown), None)
    label_by_key = {label_key(label): label for label in labels}
    controls = []
    for tag in root.iter("Choices"):
        target = tag.get("toName", "")
        if keys.get(target):
            text_keys = joined or [key for key in keys[target] if key != pair] or shown[:1]
            choices = _choices(tag, label_by_key)
            name = tag.get("name", "")
            controls.append(Control(name=name, to_name=target, text_keys=text_keys, pair_key=pair, choices=choices))
    best = max(controls, key=lambda control: len(control.choices), default=None)
    if best is None or not best.choices:
        raise InputError(
            "The labelling configuration needs a <Choices> whose toName is a <Text> that shows a $field, not a URL, "
            f"and in it a <Choice> whose value or alias is one of the labels: {listing(labels)}."
        )
    return best


def _choices(tag: Element, label_by_key: Mapping[str, str]) -> dict[str, str]:
    """Return what a <Choices> calls each of our labels. A match by alias wins over a match by value."""
    choices = {}
    for attribute in ("value", "alias"):
        for choice in tag.findall("Choice") + tag.findall("View//Choice"):
            key = label_key(choice.get(attribute, ""))
            if key in label_by_key:
                choices[label_by_key[key]] = choice.get("alias") or choice.get("value", "")
    return choices


def _keys(value: str) -> list[str]:
    """Return the fields that a <Text> shows. A template's own words, as in "Subject: $subject", are not the text's."""
    if value.startswith("$") and value.count("$") == 1:
        return [value[1:]]  # alone, a name may hold spaces
    return VARIABLE.findall(value)


def _value_at(data: Any, key: str) -> Any:
    """Follow a path such as `messages[0].body`."""
    while isinstance(data, Mapping) and key not in data and (step := INDEXED.fullmatch(key)):
        members = cell_at(data, step[1])
        index = int(step[2])
        data = members[index] if isinstance(members, list) and index < len(members) else None
        key = step[3]
    if not key:
        return data
    return cell_at(data, key) if isinstance(data, Mapping) else None
