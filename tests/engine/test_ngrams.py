"""The n-gram guide, on a vocabulary in which each word is a token."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geexmlx.engine.ngrams import NGrams
from geexmlx.engine.places import Corpus, TokenKinds

NAMES = ["log", "file", "open", "close", "read", "path", "name", "size", "start", "stop"]
WORDS = ["\n", *"().=,", *NAMES]
SPELLINGS = [*WORDS, *(f" {word}" for word in WORDS[1:])]
KINDS = TokenKinds.of([each.encode() for each in SPELLINGS])


def ids(text):
    """A semicolon ends a line, and an underscore is a token's leading space."""
    words = text.replace(";", "\n").split(" ")
    return np.array([SPELLINGS.index(word.replace("_", " ")) for word in words if word], np.int32)


def guide(above, below="", *elsewhere):
    return NGrams(Corpus(KINDS, ids(above), ids(below), list(map(ids, elsewhere))))


def favourite(ngrams, allowed=None):
    """Of a model that has no idea."""
    nudges = ngrams.nudges([], allowed)
    chance = {t: np.exp(nudge.bias) / len(SPELLINGS) + nudge.boost for t, nudge in nudges.items()}
    return SPELLINGS[max(chance, key=chance.get)]


def test_a_longer_match_outvotes_a_commoner_one():
    elsewhere = ["size = log . read ( ) ;", "start = log . read ( ) ;", "name = file . close ( ) ;"]
    ngrams = guide("path = open ( ) ; name = file .", ";", *elsewhere)
    assert favourite(ngrams) == "close"
    assert ngrams.guess([], None).tokens == ids("close ( ) ;").tolist()


def test_the_line_below_the_cursor_tells_two_places_apart():
    elsewhere = ["file . open ( ) ; start = size ;", "file . close ( ) ; stop = name ;"]
    assert favourite(guide("file .", "; start = size ;", *elsewhere)) == "open"
    assert favourite(guide("file .", "; stop = name ;", *elsewhere)) == "close"


def test_code_matches_however_it_is_spaced():
    assert favourite(guide("name _= _file .", ";", "name = file . close ;")) == "close"


def test_a_word_just_below_the_cursor_is_nudged_without_a_vote():
    nudged = guide("log (", "; name = size ;").nudges([], None)
    assert set(ids("size _size name _name")) == set(nudged)


TEXTS = st.lists(st.integers(0, len(SPELLINGS) - 1), max_size=120)


@given(TEXTS, TEXTS, st.lists(TEXTS, max_size=3), TEXTS, st.none() | TEXTS)
def test_any_text_gives_finite_nudges_to_allowed_tokens(above, below, elsewhere, written, allowed):
    above, below, *elsewhere = (np.array(each, np.int32) for each in (above, below, *elsewhere))
    mask = None if allowed is None else np.isin(np.arange(len(SPELLINGS)), allowed)
    ngrams = NGrams(Corpus(KINDS, above, below, elsewhere))
    for token, nudge in ngrams.nudges(written, mask).items():
        assert token in (range(len(SPELLINGS)) if allowed is None else allowed)
        assert np.isfinite(nudge.bias) and 0 <= nudge.boost < np.inf
    if guess := ngrams.guess(written, mask):
        assert min(guess.tokens) >= 0 and (allowed is None or guess.tokens[0] in allowed)
