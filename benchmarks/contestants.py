"""Each engine in a process of its own, which measures what it is asked on standard input."""

import json
import random
import re
import subprocess
import sys
import time

FIRST_PROMPT = list(range(1000, 1014))  # as long as a tag and a one-line request


class Geex:
    def __init__(self, path, threads):
        import geexmlx

        self.model = geexmlx.load(path, backend="cpu", threads=threads)
        list(self.model.generate(FIRST_PROMPT, max_tokens=1))
        self.excused_seconds = 0

    def decode(self, count, depth):
        from geexmlx.evaluate import speed

        return speed.decode_rate(self.model, count, depth)

    def prefill(self, length, seed):
        from geexmlx.evaluate import speed

        return speed.prefill_rate(self.model, length, seed)

    def keystroke(self):
        from geexmlx.evaluate import speed

        return speed.keystroke_seconds(self.model, 2000, 40)


class LlamaCpp:
    """Its C API at its defaults, with no tokenizer and no sampling, as llama-bench drives it."""

    def __init__(self, path, threads):
        began = time.perf_counter()
        import llama_cpp

        self.excused_seconds = time.perf_counter() - began  # its own programs import nothing
        self.api = llama_cpp
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            path.encode(), llama_cpp.llama_model_default_params()
        )
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx, parameters.n_threads, parameters.n_threads_batch = 2304, threads, threads
        self.context = llama_cpp.llama_init_from_model(model, parameters)
        self.memory = llama_cpp.llama_get_memory(self.context)
        self.held = 0
        self._run(FIRST_PROMPT)

    def _run(self, tokens):
        array = (self.api.llama_token * len(tokens))(*tokens)
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError("llama_decode failed")
        self.api.llama_synchronize(self.context)
        self.held += len(tokens)

    def _keep(self, length):
        self.held = min(self.held, length)
        self.api.llama_memory_seq_rm(self.memory, 0, self.held, -1)

    def decode(self, count, depth):
        self._keep(depth)
        if self.held < depth:
            self._run(random.choices(range(1000, 40000), k=depth - self.held))
        began = time.perf_counter()
        for _ in range(count):
            self._run([random.randrange(1000, 40000)])
        return count / (time.perf_counter() - began)

    def prefill(self, length, seed):
        self._keep(0)
        tokens = random.Random(seed).choices(range(1000, 40000), k=length)
        began = time.perf_counter()
        self._run(tokens)
        return length / (time.perf_counter() - began)


class LlamaBench:
    """Any fork's `llama-bench`, started anew for each measurement. Its loading is not timed."""

    def __init__(self, command, path, threads):
        self.command = [*command, "-m", str(path), "-t", str(threads), "-r", "1", "-o", "json"]

    def ask(self, measure, tokens, _):
        counts = {"decode": ("0", str(tokens)), "prefill": (str(tokens), "0")}[measure]
        command = [*self.command, "-p", counts[0], "-n", counts[1]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{self.command[0]} failed:\n{done.stderr[-2000:]}")
        # Some forks log to standard output too, so the whole of it is not JSON.
        return float(re.search(r'"avg_ts": ([\d.]+)', done.stdout)[1])

    def close(self):
        pass


class Contestant:
    """The other end of the pipe."""

    def __init__(self, engine, path, threads):
        began = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, __file__, engine, str(path), str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if engine == "LlamaCpp" else None,
            text=True,
        )
        excused = json.loads(self.process.stdout.readline())
        self.first_token_seconds = time.perf_counter() - began - excused

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


def serve(engine_name, path, threads):
    engine = {"Geex": Geex, "LlamaCpp": LlamaCpp}[engine_name](path, int(threads))
    print(engine.excused_seconds, flush=True)
    from geexmlx.evaluate.speed import peak_memory

    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(peak_memory() if name == "peak" else getattr(engine, name)(*arguments), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
