/* Picks the next token, inside the same call as the forward pass. */
#ifndef GEEX_SAMPLER_H
#define GEEX_SAMPLER_H

#include "kernels.h"

typedef struct {
    float temperature; /* 0 is greedy */
    int top_k;         /* 0 is off */
    float top_p;       /* 1 is off; it applies to what top_k leaves */
} Sampling;

typedef struct {
    int token;
    float logprob; /* among the allowed tokens, at temperature 1; NaN if a logit is not finite */
} Choice;

typedef struct {
    float weight;
    int token;
} Candidate;

/* `allowed` is [n] or NULL, and `draw` is uniform in (0, 1). `weights` and `candidates` are [n] of
 * scratch. The logits of forbidden tokens are overwritten. */
Choice choose(const Kernels *kernels, float *logits, int n, const uint8_t *allowed,
              Sampling sampling, double draw, float *weights, Candidate *candidates);

#endif
