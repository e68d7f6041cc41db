"""Exports name folders and files after patients. Messages show such paths without those words."""

import re
from collections.abc import Container

WORD = re.compile(r"[^\W\d_]+")
SHORTEST_PART = 4  # a shorter name counts only as a whole word


def private_words(path: str, patient_name: str, patient_id: str) -> list[str]:
    """The words of `path` that hold a part of the name. A name that is the id is a pseudonym."""
    parts = {part for part in WORD.findall(patient_name.casefold()) if len(part) > 1}
    if patient_name == patient_id and re.search(r"\d", patient_id):
        return []
    long_parts = [part for part in parts if len(part) >= SHORTEST_PART]
    return [
        word
        for word in WORD.findall(path.casefold())
        if word in parts or any(part in word for part in long_parts)
    ]


def masked(path: str, words: Container[str]) -> str:
    return WORD.sub(lambda word: "*" if word[0].casefold() in words else word[0], path)
