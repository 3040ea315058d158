"""geexmlx's CPU backend beside llama.cpp Q4_0, on the same weights and threads.

The two take turns, so that a noisy machine slows both. Each ratio is the median over the turns.
Needs `pip install ".[bench]"`, which compiles llama.cpp for this processor.
"""

import json
from functools import partial
from pathlib import Path
from statistics import median

from contestants import Contestant
from workspace import FULL_SIZE, WORK, argument_parser, converted, gguf_file, note, print_table

from geexmlx.evaluate.speed import memory_bandwidth
from geexmlx.library.install import open_model

MODELS = {FULL_SIZE: "6B", "smollm2-360m": "360M"}
DECODE_TURNS = 21  # memory speed swings by half from one second to the next on a shared host


def row(label, unit, pairs, *, lower_is_better=False):
    ratio = median(theirs / ours if lower_is_better else ours / theirs for ours, theirs in pairs)
    ours, theirs = map(median, zip(*pairs, strict=True))
    note(f"{label}: {ours:.3g} against {theirs:.3g} {unit}, {ratio:.2f}x")
    return {"label": label, "unit": unit, "geexmlx": ours, "llama.cpp": theirs, "ratio": ratio}


def compare(name, arguments):
    size, threads, rounds = MODELS[name], arguments.threads, arguments.rounds
    folder, file = converted(name, arguments.tokenizer), gguf_file(name, arguments.tokenizer)
    starters = partial(Contestant, "Geex", folder), partial(Contestant, "LlamaCpp", file)
    count, rounds = (16, rounds) if name == FULL_SIZE else (64, 2 * rounds + 1)

    starts = []
    for turn in range(4):  # the first only brings the files into the page cache
        both = [start(threads) for start in starters]
        starts += [[contestant.first_token_seconds for contestant in both]] * (turn > 0)
        for contestant in both * (turn < 3):
            contestant.close()

    def each(*request):
        return [contestant.ask(*request) for contestant in both]

    bytes_a_token = open_model(folder).bytes_a_token
    decodes, shares = [], []
    for _ in range(DECODE_TURNS):
        bandwidth = memory_bandwidth(threads)
        decodes.append(each("decode", count, 1))
        shares.append((decodes[-1][0] * bytes_a_token, bandwidth))
    rows = [row(f"{size} decode", "tokens/s", decodes)]
    for length in (256, 512):
        turns = [each("prefill", length, length + turn) for turn in range(rounds)]
        rows.append(row(f"{size} prefill of {length}", "tokens/s", turns))
    if not arguments.quick:
        turns = [each("decode", count, 2048) for _ in range(DECODE_TURNS)]
        rows.append(row(f"{size} decode at depth 2048", "tokens/s", turns))
    rows.append(row(f"{size} start to first token", "s", starts, lower_is_better=True))
    peaks = [[peak / 1e9 for peak in each("peak")]]
    rows.append(row(f"{size} peak resident memory", "GB", peaks, lower_is_better=True))

    read, bandwidth = (median(rates) / 1e9 for rates in zip(*shares, strict=True))
    share = median(ours / limit for ours, limit in shares)
    remarks = [
        f"{size} decode reads {read:.1f} GB/s, {share:.0%} of {bandwidth:.1f} GB/s measured."
    ]
    if name != FULL_SIZE:
        turns = [(both[0].ask("keystroke"), both[0].ask("decode", count, 1)) for _ in range(3)]
        seconds, steps = median(s for s, _ in turns), median(s * rate for s, rate in turns)
        remarks.append(f"{size} keystroke: {seconds * 1e3:.0f} ms, or {steps:.1f} decode steps.")
    for contestant in both:
        contestant.close()
    note("\n".join(remarks))
    return rows, remarks


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--rounds", type=int, default=3, help="turns at each 6B prefill")
    parser.add_argument("--quick", action="store_true", help="leave out depth 2048")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    arguments = parser.parse_args()

    results = [compare(name, arguments) for name in arguments.model or MODELS]
    rows = [entry for entries, _ in results for entry in entries]
    (WORK / "against_llama_cpp.json").write_text(json.dumps(rows, indent=1))
    cells = [
        (
            f"{r['label']} ({r['unit']})",
            f"{r['geexmlx']:.3g}",
            f"{r['llama.cpp']:.3g}",
            f"{r['ratio']:.2f}×",
        )
        for r in rows
    ]
    print_table(("", "geexmlx", "llama.cpp", "advantage"), cells)
    print("", *(remark for _, remarks in results for remark in remarks), sep="\n")
    if arguments.chart:
        draw(rows, arguments.chart)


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


if __name__ == "__main__":
    main()
