"""Fits the weights of next-edit proposals to Git histories, and prints them as JSON.

The rules' weights come first. The model then judges the doubtful best proposals, and its opinion
gets a weight on top. They belong in prompts/edit/weights.json. This needs SciPy.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import geexmlx
from geexmlx.evaluate.edits import choose_commits
from geexmlx.prompts.edit.proposals import propose
from geexmlx.prompts.edit.steps import steps_between


def cases_of(commit, chance):
    """Part of the way down, at the end, and sometimes in no order, as people also work."""
    hunks = list(range(len(commit.hunks)))
    counts = chance.sample(hunks[1:], min(2, len(hunks) - 1))
    orders = [hunks, *(hunks[:count] for count in counts)]
    if chance.random() < 1 / 3:
        orders.append(chance.sample(hunks, counts[0]))
    for order in orders:
        text, cursor, history = commit.replay(order)
        steps = steps_between(history, text)
        right = {commit.with_hunks([*order, hunk]) for hunk in hunks if hunk not in order}
        if proposals := propose(steps, text, cursor):
            labels = [proposal.applied_to(text) in right for proposal in proposals]
            yield proposals, labels, (steps[-1], text, commit.language)


def regress(names, proposals, labels, weights=1, offsets=0):
    table = np.array([[{"constant": 1, **p.features}.get(n, 0) for n in names] for p in proposals])
    shrink = np.array([0 if name == "constant" else 0.7 for name in names])

    def loss(values):
        evidence = table @ values + offsets
        errors = weights * (1 / (1 + np.exp(-evidence)) - labels)
        total = np.sum(weights * (np.logaddexp(0, evidence) - labels * evidence))
        return total + shrink @ values**2, errors @ table + 2 * shrink * values

    values = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, values.round(2).tolist(), strict=True))


def fit(cases, finder):
    proposals = [proposal for case in cases for proposal in case[0]]
    labels = np.concatenate([case[1] for case in cases])
    # A case with hundreds of proposals must not outweigh the others.
    counts = np.array([len(case[0]) for case in cases for _ in case[0]])
    names = sorted({"constant"}.union(*(each.features for each in proposals)) - {"is_needed"})
    weights = regress(names, proposals, labels, np.maximum(1, counts / 4) ** -0.5)

    doubtful = []
    for proposals, labels, place in cases:
        features = ({"constant": 1, **each.features} for each in proposals)
        evidence = [sum(weights.get(n, 0) * value for n, value in f.items()) for f in features]
        best = int(np.argmax(evidence))
        if -2 < evidence[best] < 1.7:
            for judged in finder.judged([proposals[best]], *place, None):
                doubtful.append((judged, labels[best], evidence[best]))
    judged, labels, offsets = zip(*doubtful, strict=True)
    names = ["is_judged", "model_gain"]
    return weights | regress(names, judged, np.array(labels), offsets=np.array(offsets))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--commits", type=int, default=220, help="of each repository")
    chosen, chance = parser.parse_args(), random.Random(0)
    histories = (choose_commits(each, chosen.commits, 0, None) for each in chosen.repositories)
    cases = [case for commits in histories for each in commits for case in cases_of(each, chance)]
    with geexmlx.load(chosen.model) as model:
        print(json.dumps(fit(cases, model._edits), indent=1, sort_keys=True))
