"""geexmlx's CPU backend beside llama.cpp Q4_0, on the same weights and threads.

The two take turns, so that a noisy machine slows both. Each ratio is the median over the turns.
The peer is the one that `pip install ".[bench]"` compiles, or any `llama-bench` that is named.
"""

import json
import random
import shlex
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from contestants import Contestant, LlamaBench
from workspace import FULL_SIZE, WORK, argument_parser, converted, gguf_file, note, print_table

from geexmlx.evaluate.speed import bytes_a_token, memory_bandwidth
from geexmlx.library.install import open_model

MODELS = {FULL_SIZE: "6B", "smollm2-360m": "360M"}
DECODED_TOKENS = {FULL_SIZE: 16, "smollm2-360m": 64}


def interval(ratios):
    """Where their median lies, at 90% confidence, by resampling."""
    shuffler = random.Random(0)
    medians = [median(shuffler.choices(ratios, k=len(ratios))) for _ in range(2000)]
    low, *_, high = quantiles(medians, n=20)
    return low, high


def row(label, unit, pairs, *, lower_is_better=False):
    ratios = [theirs / ours if lower_is_better else ours / theirs for ours, theirs in pairs]
    ours, theirs = map(median, zip(*pairs, strict=True))
    note(f"{label}: {ours:.3g} against {theirs:.3g} {unit}, {median(ratios):.2f}x")
    return {
        "label": label,
        "unit": unit,
        "geexmlx": ours,
        "peer": theirs,
        "ratio": median(ratios),
        "interval": interval(ratios),
        "turns": len(pairs),
    }


def each(both, *request):
    return [contestant.ask(*request) for contestant in both]


def rates(name, both, arguments):
    """The rows for decode and prefill, and a remark on bandwidth."""
    size, step_bytes = MODELS[name], bytes_a_token(open_model(converted(name)))
    decodes, shares = [], []
    for _ in range(arguments.turns):
        bandwidth = memory_bandwidth(arguments.threads)
        decodes.append(each(both, "decode", DECODED_TOKENS[name], 1))
        shares.append((decodes[-1][0] * step_bytes / 1e9, bandwidth / 1e9))
    rows = [row(f"{size} decode", "tokens/s", decodes)]
    rounds = arguments.rounds if name == FULL_SIZE else arguments.turns
    for length in (256,) if arguments.quick else (256, 512):
        turns = [each(both, "prefill", length, length + turn) for turn in range(rounds)]
        rows.append(row(f"{size} prefill of {length}", "tokens/s", turns))
    read, bandwidth = map(median, zip(*shares, strict=True))
    share = median(ours / limit for ours, limit in shares)
    return rows, f"{size} decode reads {read:.1f} GB/s, {share:.0%} of {bandwidth:.1f} GB/s."


def keystroke(name, ours):
    turns = [(ours.ask("keystroke"), ours.ask("decode", DECODED_TOKENS[name], 1)) for _ in range(5)]
    seconds, steps = median(s for s, _ in turns), median(s * rate for s, rate in turns)
    return f"{MODELS[name]} keystroke: {seconds * 1e3:.0f} ms, or {steps:.1f} decode steps."


def first_tokens(starters):
    seconds = []
    for _ in range(4):
        both = [start() for start in starters]
        seconds.append([contestant.first_token_seconds for contestant in both])
        for contestant in both:
            contestant.close()
    return seconds[1:]  # the first turn only brings the files into the page cache


def compare(name, arguments):
    size, threads = MODELS[name], arguments.threads
    folder, file = converted(name, arguments.tokenizer), gguf_file(name, arguments.tokenizer)
    peer = partial(Contestant, "LlamaCpp")
    if arguments.llama_bench:
        peer = partial(LlamaBench, arguments.llama_bench)
    starters = partial(Contestant, "Geex", folder, threads), partial(peer, file, threads)

    both = [start() for start in starters]
    rows, on_bandwidth = rates(name, both, arguments)
    if not arguments.llama_bench:  # which tells nothing but those rates
        if not arguments.quick:
            request = ("decode", DECODED_TOKENS[name], 2048)
            turns = [each(both, *request) for _ in range(arguments.turns)]
            rows.append(row(f"{size} decode at depth 2048", "tokens/s", turns))
        peaks = [[peak / 1e9 for peak in each(both, "peak")]]
        rows.append(row(f"{size} peak resident memory", "GB", peaks, lower_is_better=True))
    remarks = [on_bandwidth] if name == FULL_SIZE else [on_bandwidth, keystroke(name, both[0])]
    for contestant in both:
        contestant.close()
    if not arguments.llama_bench:
        starts = first_tokens(starters)
        rows.append(row(f"{size} start to first token", "s", starts, lower_is_better=True))
    note("\n".join(remarks))
    return rows, remarks


def cells(row):
    return (
        f"{row['label']} ({row['unit']})",
        f"{row['geexmlx']:.3g}",
        f"{row['peer']:.3g}",
        f"{row['ratio']:.2f}×",
        "{:.2f} to {:.2f}".format(*row["interval"]) if row["turns"] > 1 else "",
        row["turns"],
    )


def draw(rows, path):
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7.5, 0.32 * len(rows) + 0.9), layout="constrained")
    bars = axes.barh([r["label"] for r in rows], [r["ratio"] for r in rows], color="#2f6fde")
    axes.bar_label(bars, fmt="%.2f×", padding=3)
    axes.axvline(1, color="#444", linestyle="--", linewidth=1)
    axes.set_xlabel("times better than llama.cpp Q4_0 (dashed line)")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument(
        "--llama-bench",
        type=shlex.split,
        metavar="COMMAND",
        help="the path of a llama-bench, with any flags of its own: 'bin/llama-bench -rtr 1'",
    )
    # Memory speed swings by half from one second to the next on a shared host.
    parser.add_argument("--turns", type=int, default=21, help="at each measure but 6B prefill")
    parser.add_argument("--rounds", type=int, default=5, help="turns at each 6B prefill")
    parser.add_argument("--quick", action="store_true", help="leave out 512 tokens and depth 2048")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    arguments = parser.parse_args()

    results = [compare(name, arguments) for name in arguments.model or MODELS]
    rows = [entry for entries, _ in results for entry in entries]
    (WORK / "against_llama_cpp.json").write_text(json.dumps(rows, indent=1))
    print_table(("", "geexmlx", "peer", "advantage", "90% interval", "turns"), map(cells, rows))
    print("", *(remark for _, remarks in results for remark in remarks), sep="\n")
    if arguments.chart:
        draw(rows, arguments.chart)


if __name__ == "__main__":
    main()
