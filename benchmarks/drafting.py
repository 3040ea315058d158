"""What drafting gains where the answer repeats the prompt, and costs where it does not."""

import colorsys
import heapq
import inspect
import shlex
from statistics import median

from workspace import argument_parser, converted, print_table

import geexmlx

FUNCTIONS = (colorsys.rgb_to_hls, heapq._siftdown, shlex.quote, colorsys.hsv_to_rgb)
REQUESTS = (
    "# binary search\ndef",
    "// parse a date\nfunction",
    "The history of the compiler",
    "import json\n\nclass",
)


def rewrite(function):
    """The prompt ends before a newline, which this tokenizer joins to the next indentation."""
    source = inspect.getsource(function)
    signature = source.partition("\n")[0].replace("(", "_checked(", 1)
    return f"{source}\n\n# The same function, renamed.\n{signature}"


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    folder, rows = converted(arguments.model), []
    models = [geexmlx.load(folder, threads=arguments.threads, drafting=on) for on in (True, False)]
    for name, prompts, options in (
        ("rewriting a function", list(map(rewrite, FUNCTIONS)), {}),
        ("new text", REQUESTS, {}),
        ("sampled text, which seldom repeats", REQUESTS, {"temperature": 1.2, "seed": 0}),
    ):
        ratios, is_same = [], True
        for turn in range(arguments.rounds):
            totals = dict.fromkeys(models, 0.0)
            order = models[::-1] if turn % 2 else models
            for prompt in prompts:
                results = {m: m.complete(prompt, raw=True, max_tokens=64, **options) for m in order}
                is_same &= len({done.text for done in results.values()}) == 1
                totals = {m: totals[m] + results[m].timings.generation_seconds for m in models}
            ratios.append(totals[models[1]] / totals[models[0]])
        rows.append((name, f"{median(ratios):.2f}×", is_same))
    print_table(("workload", "speed with drafting", "same text"), rows)


if __name__ == "__main__":
    main()
