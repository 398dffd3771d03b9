"""Ranking segments for a query, by their frames and their text."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from smartsight.library.citing import Hit
from smartsight.library.store import Store, Stored
from smartsight.models.image_text import ImageTextEncoder
from smartsight.timeline import terms, vectors
from smartsight.timeline.segments import Segment
from smartsight.timeline.vectors import Vectors

Where = Callable[[Segment], bool]

_CANDIDATES_PER_HIT = 12  # from each of the two searches
_TELLING_SHARE = 0.2  # of the weight of the query's most telling term
_CLOSE_S = 20


def ranked(
    store: Store,
    nearest_to: Callable[[Vectors, int], list[str]],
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

    def candidates() -> list[Stored]:
        usual = _CANDIDATES_PER_HIT * max(count, 5)
        for depth in (usual, 8 * usual):
            nearest = nearest_to(vector, depth)
            ids = dict.fromkeys(nearest + store.saying(telling, depth))
            found = [stored for stored in store.segments(ids) if where(stored.segment)]
            if len({stored.id for stored in found} & {*nearest}) >= count or len(nearest) < depth:
                return found
        return store.segments(store.ids_where(where))  # the filter leaves few

    found = candidates()
    rarity = terms.rarities(counts, texts)
    seen = vectors.relevance(np.array([stored.vector @ vector for stored in found], np.float32))
    return _best_first(
        Hit(stored.id, stored.segment, _either(chance, wanted, rarity, stored.segment.text))
        for stored, chance in zip(found, seen.tolist(), strict=True)
    )


def relevance_of(query: str, segment: Segment, encoder: ImageTextEncoder) -> float:
    """Score a segment that no library has scored, by reading and embedding its frames."""
    [vector] = vectors.embed_ranges(encoder, [segment])
    seen = float(vectors.relevance(vector @ vectors.embed_query(encoder, query)))
    return _either(seen, terms.query_terms(query), {}, segment.text)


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


def _either(seen: float, query: dict[str, float], rarity: dict[str, float], text: str) -> float:
    """A segment is relevant if its frames are, or its text is."""
    return 1 - (1 - seen) * (1 - terms.relevance(query, rarity, terms.terms(text)))
