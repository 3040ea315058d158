"""The MLX backend beside stock mlx-lm, on the same folder, taking turns. For a Mac's owner to run.

Needs `pip install mlx-lm`. Both copies of the model are in memory at once.
"""

import argparse
import time
from statistics import median

import mlx.core as mx
import mlx_lm
from mlx_lm.generate import generate_step
from workspace import print_table

import geexmlx
from geexmlx.evaluate.speed import random_prompt
from geexmlx.library.install import obtain
from geexmlx.library.locations import locate


def rates(tokens, length):
    """Prefill and decode, in tokens a second."""
    began, times = time.perf_counter(), [time.perf_counter() for _ in tokens]
    return length / (times[0] - began), (len(times) - 1) / (times[-1] - times[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("-m", "--model", default="smollm2-360m")
    parser.add_argument("--backend", default="metal" if mx.metal.is_available() else "cuda")
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folder, length, count = (
        obtain(locate(arguments.model)).path,
        arguments.prefill,
        arguments.decode,
    )

    with geexmlx.load(folder, backend=arguments.backend, drafting=False) as ours:
        theirs, turns = mlx_lm.load(str(folder))[0], []
        for seed in range(arguments.rounds + 1):  # the first only warms up
            prompt = random_prompt(ours, length - 8, seed) + ours.tokenizer.encode("1, 2, 3, 4,")
            own = rates(ours.generate(prompt, max_tokens=count), len(prompt))
            turns.append(
                (own, rates(generate_step(mx.array(prompt), theirs, max_tokens=count), len(prompt)))
            )
    rows = []
    for index, name in enumerate(("prefill", "decode")):
        pairs = [(own[index], other[index]) for own, other in turns[1:]]
        medians = (f"{median(column):.1f}" for column in zip(*pairs, strict=True))
        rows.append((name, *medians, f"{median(own / other for own, other in pairs):.2f}×"))
    print_table((f"tokens/s on {arguments.backend}", "geexmlx", "mlx-lm", "ratio"), rows)


if __name__ == "__main__":
    main()
