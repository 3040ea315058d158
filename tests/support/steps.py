"""Single rows on a backend, for tests that have no need of a scheduler."""

from geexmlx.backends.protocol import UNSTEERED, Choose, Logits, Row, Sampling

GREEDY = Sampling()


def run_one(backend, cache, tokens, want=None):
    (result,) = backend.run([Row(cache, list(tokens), want)])
    if isinstance(result, Exception):
        raise result
    return result


def filled(backend, tokens):
    run_one(backend, cache := backend.new_cache(), tokens)
    return cache


def logits_after(backend, cache, tokens):
    return run_one(backend, cache, tokens, Logits(len(tokens)))


def fresh_logits(backend, tokens):
    return logits_after(backend, backend.new_cache(), tokens)


def decode(backend, cache, count, sampling=GREEDY, token=5, steer=UNSTEERED):
    """Feeds `token`, and then each choice. Like the engine, it makes room ahead of a step."""
    tokens = []
    for _ in range(count):
        cache.reserve(cache.length + 2)
        token = run_one(backend, cache, [token], Choose(sampling, [steer]))[0].token
        tokens.append(token)
    return tokens
