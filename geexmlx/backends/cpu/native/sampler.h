/* Picks the next token, inside the same call as the forward pass. */
#ifndef GEEX_SAMPLER_H
#define GEEX_SAMPLER_H

#include "kernels.h"

#define MAX_ALTERNATIVES 20

typedef struct {
    float temperature; /* 0 is greedy */
    int top_k;         /* 0 is off */
    float top_p;       /* 1 is off; it applies to what top_k leaves */
    float min_p; /* 0 is off; a share of the likeliest token's weight, like top_p after top_k */
} Sampling;

/* See `Nudge` in protocol.py. Token ids are exact as floats. */
typedef struct {
    float token, penalty, bias, boost;
} Nudge;

/* What is wanted from one row of logits. */
typedef struct {
    Sampling sampling;
    double draw;            /* uniform in (0, 1) */
    const uint8_t *allowed; /* [vocabulary] or NULL */
    int target;             /* the token to score in place of choosing one, or -1 */
    int alternatives;
    const Nudge *nudges; /* each for another token */
    int nudge_count;
    int may_be_rough; /* the logits of unlikely tokens need not be exact */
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

/* Fills `best` with up to `count` tokens and their logits, the greatest first, and says how many.
 */
int find_best(Scored *best, int count, const float *logits, int n);

/* Sets the logits of the tokens that are not allowed to minus infinity. NULL allows all. */
void mask_logits(float *logits, const uint8_t *allowed, int n);

/* `weights` and `candidates` are [n] of scratch. The mask and nudges are applied to `logits`. */
Choice choose(const Kernels *kernels, float *logits, int n, const Pick *pick, float *weights,
              Candidate *candidates);

#endif
