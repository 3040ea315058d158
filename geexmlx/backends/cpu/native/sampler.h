/* Picks the next token, inside the same call as the forward pass. */
#ifndef GEEX_SAMPLER_H
#define GEEX_SAMPLER_H

#include "kernels.h"

#define MAX_ALTERNATIVES 20

typedef struct {
    float temperature; /* 0 is greedy */
    int top_k;         /* 0 is off */
    float top_p;       /* 1 is off; it applies to what top_k leaves */
} Sampling;

/* What is wanted from one row of logits. */
typedef struct {
    Sampling sampling;
    double draw;            /* uniform in (0, 1) */
    const uint8_t *allowed; /* [vocabulary] or NULL */
    int target;             /* the token to score in place of choosing one, or -1 */
    int alternatives;
} Pick;

typedef struct {
    int token;
    float logprob; /* among the allowed tokens, at temperature 1; NaN if a logit is not finite */
} Scored;

typedef struct {
    Scored chosen;
    Scored alternatives[MAX_ALTERNATIVES]; /* the likeliest first */
    int alternative_count;
} Choice;

typedef struct {
    float weight;
    int token;
} Candidate;

/* `weights` and `candidates` are [n] of scratch. Forbidden tokens' logits are overwritten. */
Choice choose(const Kernels *kernels, float *logits, int n, const Pick *pick, float *weights,
              Candidate *candidates);

#endif
