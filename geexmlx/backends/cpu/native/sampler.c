#include "sampler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK 64

static int likeliest_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1) : a->token - b->token;
}

/* Sorting a whole vocabulary takes milliseconds, so take only what clears a falling bar. */
static int gather_likeliest(Candidate *out, const float *weights, int n, int count, double mass) {
    for (float bar = 1e-3f;; bar *= 1e-3f) {
        int found = 0;
        double total = 0;
        for (int token = 0; token < n; token++)
            if (weights[token] > bar) {
                out[found++] = (Candidate){weights[token], token};
                total += weights[token];
            }
        if ((found >= count && total >= mass) || bar < 1e-20f) {
            qsort(out, found, sizeof *out, likeliest_first);
            return found;
        }
    }
}

/* The number of candidates whose weights first add up to `mass`. */
static int count_reaching(const Candidate *candidates, int n, double mass) {
    int count = 1;
    for (; count < n && (mass -= candidates[count - 1].weight) > 0; count++) {
    }
    return count;
}

static double mass_of(const Candidate *candidates, int n) {
    double mass = 0;
    for (int i = 0; i < n; i++) mass += candidates[i].weight;
    return mass;
}

/* Drops the candidates that weigh less than `min_p` of the likeliest. */
static int keep_at_least(Candidate *candidates, int n, float min_p) {
    float most = 0;
    for (int i = 0; i < n; i++) most = fmaxf(most, candidates[i].weight);
    int kept = 0;
    for (int i = 0; i < n; i++)
        if (!(candidates[i].weight < fminf(min_p, 1) * most)) candidates[kept++] = candidates[i];
    return kept;
}

static int sample(const float *weights, int n, float total, Sampling sampling, double draw,
                  Candidate *candidates) {
    int count = 0;
    if (sampling.top_k > 0) {
        count =
            min_int(gather_likeliest(candidates, weights, n, sampling.top_k, 0), sampling.top_k);
        count = count_reaching(candidates, count, sampling.top_p * mass_of(candidates, count));
    } else if (sampling.top_p < 1) {
        count = gather_likeliest(candidates, weights, n, 1, sampling.top_p * total);
        count = count_reaching(candidates, count, sampling.top_p * total);
    } else {
        for (int token = 0; token < n; token++)
            if (weights[token] > 1e-20f) candidates[count++] = (Candidate){weights[token], token};
    }
    count = keep_at_least(candidates, count, sampling.min_p);
    return candidates[count_reaching(candidates, count, draw * mass_of(candidates, count)) - 1]
        .token;
}

/* Few blocks hold a logit above the bar, and the compiler makes this test in vectors. */
static bool any_above(const float *logits, float bar) {
    int count = 0;
    for (int i = 0; i < BLOCK; i++) count += logits[i] > bar;
    return count;
}

int find_best(Scored *best, int count, const float *logits, int n) {
    int found = 0;
    float bar = -INFINITY;
    for (int first = 0; count && first < n; first += BLOCK) {
        if (first + BLOCK <= n && !any_above(logits + first, bar)) continue;
        for (int token = first; token < min_int(first + BLOCK, n); token++) {
            if (!(logits[token] > bar)) continue;
            int at = found < count ? found++ : count - 1;
            for (; at > 0 && best[at - 1].logprob < logits[token]; at--) best[at] = best[at - 1];
            best[at] = (Scored){token, logits[token]};
            if (found == count) bar = best[count - 1].logprob;
        }
    }
    return found;
}

void mask_logits(float *restrict logits, const uint8_t *restrict allowed, int n) {
    if (!allowed) return;
    for (int token = 0; token < n; token++) {
        const float logit = logits[token];
        logits[token] = allowed[token] ? logit : -INFINITY;
    }
}

/* Applies the mask and the nudges, and returns the softmax of the result. */
static Softmax steer(const Kernels *kernels, float *logits, int n, const Pick *pick,
                     float *weights) {
    const Nudge *nudges = pick->nudges;
    bool has_boosts = false;
    for (int i = 0; i < pick->nudge_count; i++) {
        float *logit = &logits[(int)nudges[i].token];
        *logit = *logit > 0 ? *logit / nudges[i].penalty : *logit * nudges[i].penalty;
        *logit += nudges[i].bias;
        has_boosts |= nudges[i].boost > 0;
    }
    mask_logits(logits, pick->allowed, n);
    Softmax plain = kernels->softmax(memcpy(weights, logits, n * sizeof(float)), n, 1);
    if (!has_boosts) return plain;

    for (int i = 0; i < pick->nudge_count; i++) {
        const int token = (int)nudges[i].token;
        if (nudges[i].boost > 0 && logits[token] > -INFINITY)
            logits[token] = plain.max + logf(weights[token] + nudges[i].boost * plain.sum);
    }
    return kernels->softmax(memcpy(weights, logits, n * sizeof(float)), n, 1);
}

Choice choose(const Kernels *kernels, float *logits, int n, const Pick *pick, float *weights,
              Candidate *candidates) {
    Softmax plain = steer(kernels, logits, n, pick, weights);
    if (!isfinite(plain.max) || !isfinite(plain.sum)) return (Choice){.chosen = {0, NAN}};

    const Sampling sampling = pick->sampling;
    int token = 0;
    if (pick->target >= 0) {
        token = pick->target;
    } else if (sampling.temperature > 1e-6f) {
        memcpy(weights, logits, n * sizeof(float));
        Softmax tempered = kernels->softmax(weights, n, 1 / fminf(sampling.temperature, 1e6f));
        token = sample(weights, n, tempered.sum, sampling, pick->draw, candidates);
    } else {
        while (logits[token] != plain.max) token++;
    }

    Choice choice = {.chosen = {token, logits[token] - plain.max - logf(plain.sum)}};
    choice.alternative_count = find_best(choice.alternatives, pick->alternatives, logits, n);
    for (Scored *s = choice.alternatives; s < choice.alternatives + choice.alternative_count; s++)
        s->logprob = s->logprob - plain.max - logf(plain.sum);
    return choice;
}
