"""A stand-in for the sentence encoder and its classifier, so that most tests download nothing."""

import zlib

import numpy as np

from smartsight.models.intent import FORMS, Intent


class PlainText:
    """Every question asks for a detail of the picture, and only equal texts mean the same."""

    def __init__(self):
        self.encoder = self

    def intent(self, text):
        forms = {form: float(form == "detail") for form in FORMS}
        # So the model writes its own reply to a yes/no question, and that counts as a verdict.
        return Intent(forms, told=0.0, wants_more=text.startswith(("Is ", "Does ")))

    def are_things(self, choices):
        return True

    def presumed(self, question):
        return []

    def beyond_denials(self, text):
        return frozenset()

    def as_statement(self, question):
        return None

    def meanings(self, texts):
        seeds = [zlib.crc32(text.encode(errors="replace")) for text in texts]
        signs = [np.random.default_rng(seed).choice([-1, 1], 1024) for seed in seeds]
        return np.float32(signs).reshape(-1, 1024) / 32
