"""Ranking segments for a query, by their frames and their text."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from smartsight.library.meanings import Meanings, relevances_of_lines
from smartsight.library.ranges import Hit
from smartsight.library.store import Store, Stored
from smartsight.models.auxiliary import IndexModels
from smartsight.timeline import terms, vectors
from smartsight.timeline.segments import Segment
from smartsight.timeline.vectors import Vectors

Where = Callable[[Segment], bool]

_CANDIDATES_PER_HIT = 12  # from each of the three searches
_LINES_PER_CANDIDATE = 50
_TELLING_SHARE = 0.2  # of the weight of the query's most telling term
_CLOSE_S = 20


def ranked(
    store: Store,
    nearest_to: Callable[[Vectors, int], list[str]],
    meanings: Meanings,
    query: str,
    vector: Vectors,
    count: int,
    where: Where,
) -> list[Hit]:
    """Return the candidate segments, best first. There are usually many more than `count`."""
    wanted = terms.query_terms(query)
    counts, texts = store.term_counts(wanted)

    # Words such as "the" would fill the places of the segments that have the words that matter.
    least = _TELLING_SHARE * max(wanted.values(), default=0)
    telling = {term: count for term, count in counts.items() if wanted[term] >= least}

    usual = _CANDIDATES_PER_HIT * max(count, 5)
    meant = meanings.relevances(query, _LINES_PER_CANDIDATE * usual)

    def candidates() -> list[Stored]:
        for depth in (usual, 8 * usual):
            nearest = nearest_to(vector, depth)
            ids = dict.fromkeys(nearest + store.saying(telling, depth) + [*meant][:depth])
            found = [stored for stored in store.segments(ids) if where(stored.segment)]
            if len({stored.id for stored in found} & {*nearest}) >= count or len(nearest) < depth:
                return found
        return store.segments(store.ids_where(where))  # the filter leaves few

    found = candidates()
    rarity = terms.rarities(counts, texts)
    seen = vectors.relevance(np.array([stored.vector @ vector for stored in found], np.float32))
    return _best_first(
        Hit(
            stored.id,
            stored.segment,
            _either(chance, meant.get(stored.id, 0), wanted, rarity, stored.segment),
        )
        for stored, chance in zip(found, seen.tolist(), strict=True)
    )


def relevance_of(query: str, segment: Segment, models: IndexModels) -> float:
    """Score a segment that no library has scored, by reading and embedding its frames."""
    encoder = models.encoder()
    [vector] = vectors.embed_ranges(encoder, [segment])
    seen = float(vectors.relevance(vector @ vectors.embed_query(encoder, query)))
    meant = 0.0
    if lines := segment.lines():
        meanings = models.sentence_encoder().meanings(lines)
        meant = float(relevances_of_lines(query, meanings, models).max())
    return _either(seen, meant, terms.query_terms(query), {}, segment)


def _best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.relevance)


def spread_out(hits: Iterable[Hit], count: int) -> list[Hit]:
    """Prefer hits that lie apart, or the shots of one scene would fill every place."""
    apart = []
    close = []
    taken: dict[str, list[Segment]] = defaultdict(list)
    for hit in hits:
        segment = hit.segment
        others = taken[segment.file_path]
        gaps_s = (max(segment.start_s - o.end_s, o.start_s - segment.end_s) for o in others)
        if any(gap_s < _CLOSE_S for gap_s in gaps_s):
            close.append(hit)
        else:
            apart.append(hit)
            others.append(segment)
    return _best_first((apart + close)[:count])


def _either(
    seen: float, meant: float, query: dict[str, float], rarity: dict[str, float], segment: Segment
) -> float:
    """A segment is relevant if its frames are, or its text is, by its meaning or its words."""
    by_word = terms.relevance(query, rarity, terms.terms(segment.all_text))
    return 1 - (1 - seen) * (1 - max(meant, by_word))
