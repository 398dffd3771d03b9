"""Whether other signals tell true claims from false ones better; docs/confidence.md has results.

DATA is as for `sorts.py`. Each source of claims is scored by a fit that saw neither that source
nor the same clips. Traces are saved in WORK as they come, one file to a clip.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

import long_sets
import sorts
from harness import report
from smartsight import Message, SmartSight, Video
from smartsight.confidence.fit import binary, fit_formula
from smartsight.jobs.evaluation.metrics import auroc, calibration_error
from smartsight.pipeline.encode import encode
from smartsight.pipeline.probes import _CHECK, ModelProbes
from smartsight.pipeline.shown import read_media
from smartsight.runtime.attention import PrefillAttention
from smartsight.runtime.decoder import Decoder

FRAMES = 4
FOLDS = 5
PENALTIES = 10.0 ** np.arange(-1, 6)
SIGNALS = {
    "the model's check": ["margin"],
    "and with no video": ["margin", "blind_margin"],
    "and with the frames reversed": ["margin", "reversed_margin"],
    "and attention by head": ["margin", "heads"],
    "and hidden states": ["margin", "hidden"],
    "and hidden states with no video": ["margin", "blind_hidden"],
}


class Taps:
    """The last token's attention by head and its hidden state, from the latest prefill."""

    def __init__(self):
        self.rows = {}
        attend, logits = PrefillAttention.__call__, Decoder.logits

        def noting_attention(attention, layer, query, key, value, scale):
            output = attend(attention, layer, query, key, value, scale)
            keys = torch.cat([run[layer, 0] for run in (*attention._past, attention._new)], 1)
            last_query = query[0, :, -1].unflatten(0, (len(keys), -1))
            self.rows[layer] = (last_query @ keys.mT * scale).softmax(-1).flatten(0, 1)
            return output

        def noting_hidden(decoder, hidden):
            self.hidden = hidden[-1].numpy().copy()
            return logits(decoder, hidden)

        PrefillAttention.__call__ = noting_attention
        Decoder.logits = noting_hidden

    def heads(self, prompt):
        patches = torch.cat(prompt.step_tokens)
        return torch.cat([row[:, patches].sum(1) for row in self.rows.values()]).log().numpy()


def claims_of(clip, near_misses, questions):
    """A true and a false claim from each source."""
    for key, truth in (("true_option", True), ("contrast_option", False)):
        yield "changed verbs", clip["options"][clip[key]], truth
    for row in near_misses[:2]:
        yield "near misses", row["claim"], row["answer"]
    choices = list(questions[0]["choices"])
    right = choices.pop(questions[0]["answer"])
    for choice, truth in ((right, True), (random.Random(clip["id"]).choice(choices), False)):
        yield "answers to questions", f"{questions[0]['question']} {choice}", truth


def checks(engine, videos, statements):
    """Yield each statement's prefix and the model's lead of yes over no."""
    call = engine._call([Message("user", [*videos, "?"])], {})
    with call.model_lock:
        context = encode(call, read_media(call))
        for statement in statements:
            question = _CHECK.format(statement.rstrip(". "))
            prefix = context.prefill([Message("user", [*videos, question])], "")
            yield prefix, ModelProbes(context).yes_margin(prefix.logits[0])


def trace(engine, taps, path, claims):
    sources, statements, truths = zip(*claims, strict=True)
    frames = Video(path).sample(FRAMES)
    backwards = replace(frames, pixels=frames.pixels[::-1].copy())
    seen = [
        (margin, taps.heads(prefix.prompt), taps.hidden)
        for prefix, margin in checks(engine, [Video(frames)], statements)
    ]
    blind = [(margin, taps.hidden) for _, margin in checks(engine, [], statements)]
    turned = [margin for _, margin in checks(engine, [Video(backwards)], statements)]
    columns = dict(zip(("margin", "heads", "hidden"), zip(*seen, strict=True), strict=True))
    columns |= zip(("blind_margin", "blind_hidden"), zip(*blind, strict=True), strict=True)
    return columns | {"reversed_margin": turned, "source": sources, "truth": truths}


def predict(inputs, truths, fitted_on, penalty):
    """Ridge regression, in which the first input, the model's own check, is not held back."""
    scaled = (inputs - inputs[fitted_on].mean(0)) / (inputs[fitted_on].std(0) + 1e-9)
    scaled[:, 0] *= 1000
    gram = scaled @ scaled[fitted_on].T
    own = gram[fitted_on] + penalty * np.eye(fitted_on.sum())
    return gram @ np.linalg.solve(own, truths[fitted_on] - 0.5)


def across_folds(inputs, truths, folds, fitted_on, penalty):
    scores = np.zeros(len(truths))
    for fold in set(folds[fitted_on]):
        held_out = folds == fold
        scores[held_out] = predict(inputs, truths, fitted_on & ~held_out, penalty)[held_out]
    return scores


def left_out(inputs, truths, folds, is_tested):
    """The AUROC on one source. The penalty is the one that does best on the others."""
    tried = [across_folds(inputs, truths, folds, ~is_tested, each) for each in PENALTIES]
    best = max(tried, key=lambda scores: auroc(scores[~is_tested], truths[~is_tested]))
    return auroc(best[is_tested], truths[is_tested])


def refitted(table, folds, is_tested):
    """The claims' chances under a formula that is fitted on the other sources."""
    chances = np.zeros(len(folds))
    for fold in range(FOLDS):
        rows = ~is_tested & (folds != fold)
        pairs = zip(table["margin"][rows], table["truth"][rows], strict=True)
        formula = fit_formula([binary({"self_check": margin}, holds) for margin, holds in pairs])
        chances[folds == fold] = chances_by(formula, table["margin"][folds == fold])
    return chances[is_tested]


def chances_by(formula, margins):
    term = formula.terms["self_check"]
    return expit(formula.base + term.weight * (margins - term.typical))


def show_formulas(table, folds, sources, shipped):
    for source in sources:
        rows = table["source"] == source
        truths = table["truth"][rows].astype(np.float64)
        for title, chances in (
            ("shipped", chances_by(shipped, table["margin"][rows])),
            ("refitted", refitted(table, folds, rows)),
        ):
            is_yes = chances > 0.5
            yes = "yes", is_yes.sum(), chances[is_yes].mean(), truths[is_yes].mean()
            no = "no", (~is_yes).sum(), 1 - chances[~is_yes].mean(), 1 - truths[~is_yes].mean()
            report(source, title, "error", calibration_error(chances, truths), *yes, *no)


def show(work, shipped):
    saved = [dict(np.load(path)) for path in sorted(work.glob("*.npz"))]
    table = {name: np.concatenate([clip[name] for clip in saved]) for name in saved[0]}
    folds = np.concatenate([[n % FOLDS] * len(clip["truth"]) for n, clip in enumerate(saved)])
    sources = list(dict.fromkeys(table["source"]))
    report(f"{len(saved)} clips", *sources)
    for title, names in SIGNALS.items():
        inputs = np.column_stack([table[name] for name in names]).astype(np.float64)
        tested = (table["source"] == source for source in sources)
        report(title, *(left_out(inputs, table["truth"], folds, rows) for rows in tested))
    show_formulas(table, folds, sources, shipped)


def run(data, work, count):
    folder = data / "msrvtt-more"
    labels = [sorts.labels_by_video(folder, name) for name in ("near_misses", "choices")]
    clips = long_sets.read_rows(folder / "clips.jsonl")
    clips = [clip for clip in clips if all(rows[clip["video"]] for rows in labels)][:count]
    work.mkdir(parents=True, exist_ok=True)
    engine, taps = SmartSight(num_frames=FRAMES), Taps()
    for clip in clips:
        if not (path := work / f"{clip['id']}.npz").exists():
            claims = claims_of(clip, *(rows[clip["video"]] for rows in labels))
            np.savez(path, **trace(engine, taps, folder / clip["video"], claims))
    show(work, engine.profile.formula("claim"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--count", type=int, default=100, help="of clips")
    run(**vars(parser.parse_args()))
