"""Fits the weights that turn n-gram evidence into nudges, and prints them as JSON.

The model reads runs of real lines. The weights make the lines' true tokens as likely as they can.
They belong in geexmlx/engine/ngram_weights.json. This needs SciPy.
"""

import argparse
import json
import random
import re
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import geexmlx
from geexmlx.api.options import read_options
from geexmlx.engine.job import AllLogits
from geexmlx.engine.ngrams import MOST_TOKENS, weigh
from geexmlx.prompts.language.lexer import LineReader, State
from geexmlx.workspace.walking import source_files

HIDDEN = 4


def samples_of_line(model, folder, file, line):
    """For each token: the evidence, the model's chances for its tokens, and for the true one."""
    service, text = model._service, file.text
    end = line.start + len(line.text.rstrip())
    start = end - len(line.text.strip())
    request = model._documents.suggest(text[:start], text[end:], None, file.path, None, folder)
    task = service._builder.task(request, read_options({}, 128))
    brief = service._brief_for(task, read_options({}, 128))
    first = len(task.ids) - brief.retyped
    ending = re.match(r"\s*", text[end:])[0]
    ids = service._builder.encode([f"{task.prompt}{text[start:end]}{ending}x"])[:-1]
    if ids[:first] != task.ids[:first]:
        return
    logits = np.concatenate(list(service._outputs(AllLogits(ids[:-1], first - 1))))
    typed = b"".join(map(model.tokenizer.spell, task.ids[first:]))
    for count, (truth, scores) in enumerate(zip(ids[first:], logits, strict=True)):
        allowed = service._healer.agreeing_with(typed) if typed else None
        typed = typed[len(model.tokenizer.spell(truth)) :]
        scores = scores if allowed is None else np.where(allowed, scores, -np.inf)
        chances = np.exp(scores - np.logaddexp.reduce(scores))
        if found := brief.guides[0].evidence(ids[first : first + count], allowed):
            columns = (found.features, chances[found.tokens], found.tokens == truth)
            padding = (0, MOST_TOKENS - len(found.tokens))
            padded = [np.pad(each, [padding, (0, 0)][: each.ndim]) for each in columns]
            yield (*padded, np.arange(MOST_TOKENS) < len(found.tokens), chances[truth])


def collect(model, folder, files, lines):
    shuffler = random.Random(0)
    model._documents.project(folder).refresh()
    model._documents.project(folder).wait(None)
    long_files = (file for file in source_files(folder, shuffler) if file.text.count("\n") > 100)
    for file in islice(long_files, files):
        read = LineReader(file.language, State()).read(file.text)
        code = [line for line in read if line.code and not line.before.inside]
        for line in code[shuffler.randrange(max(1, len(code) - lines)) :][:lines]:
            yield from samples_of_line(model, folder, file, line)


def fit(features, chances, is_truth, is_real, truths_chance):
    shapes = [(features.shape[-1], HIDDEN), (HIDDEN,), (HIDDEN, 2), (2,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def layers(flat):
        return [*map(np.reshape, np.split(flat, ends[:-1]), shapes)]

    def loss(flat):
        biases, boosts = weigh(features, layers(flat))
        biased, boosts = chances * np.exp(biases), boosts * is_real
        total = np.maximum(1 - chances.sum(1), 1e-6) + biased.sum(1)
        own = np.where(is_truth.any(1), (biased * is_truth).sum(1), truths_chance) / total
        mixed = (own + (boosts * is_truth).sum(1) + 1e-12) / (1 + boosts.sum(1))
        return -np.log(mixed).sum() + flat[:-2] @ flat[:-2]

    start = np.random.default_rng(0).normal(0, 0.2, ends[-1])
    start[-2:] = 0, -5
    return layers(minimize(loss, start, method="L-BFGS-B", options={"maxiter": 120}).x)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--files", type=int, default=5, help="of each folder")
    parser.add_argument("--lines", type=int, default=48, help="of each file")
    chosen = parser.parse_args()
    with geexmlx.load(chosen.model) as model:
        runs = (collect(model, each, chosen.files, chosen.lines) for each in chosen.folders)
        samples = [sample for run in runs for sample in run]
    weights = fit(*map(np.array, zip(*samples, strict=True)))
    print(json.dumps([layer.round(3).tolist() for layer in weights]))
