"""Segments as nodes. A range travels in metadata, since a `VideoBlock` has none."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, TextNode
from pydantic import Field

from smartsight import InputError
from smartsight.library.ranges import Hit
from smartsight.timeline.segments import Segment

_RANGE = "file_path", "start_s", "end_s"
_SCREEN = "[On screen] "
_NUMBER = r"[\d.e+-]+"
# An embedding model is given only a string. This value can be found in it under any template.
_LOCATOR = re.compile(rf"video-range:([\w%/.~-]+)#t=({_NUMBER}),({_NUMBER})&sha256=(\w*);")
_METADATA_LINE = re.compile(r"^(file_path|start_s|end_s|digest): (.*)$", re.MULTILINE)
_LABEL = re.compile(r".+\.\w+, [\d:]+\.\d to [\d:]+\.\d$", re.MULTILINE)


class RetrievedNode(TextNode):
    """These are kept out of the metadata, which would give the same content several hashes."""

    query: str = Field(default="", exclude=True)
    relevance: float = Field(default=0, exclude=True)
    stamp: str = Field(default="", exclude=True, repr=False)


def metadata_of(segment: Segment) -> dict[str, Any]:
    name = Path(segment.file_path).name
    return segment.citation() | {"file_name": name, "digest": segment.digest}


def fields_of(segment: Segment, extra: Mapping[str, Any] = {}) -> dict[str, Any]:
    """For a node or a document. Its text begins with a label, as an empty one would be skipped."""
    path = quote(os.fsencode(segment.file_path))
    locator = f"video-range:{path}#t={segment.start_s},{segment.end_s}&sha256={segment.digest};"
    shown = [_SCREEN + row for row in segment.screen.splitlines()]
    return {
        "text": "\n".join(filter(None, [segment.label, segment.text, *shown])),
        "metadata": {**extra, **metadata_of(segment), "video_range": locator},
        "excluded_llm_metadata_keys": ["digest", "video_range"],
    }


def to_node(hit: Hit, query: str) -> NodeWithScore:
    node = RetrievedNode(
        id_=hit.id,
        query=query,
        relevance=hit.relevance,
        stamp=hit.segment.stamp,
        **fields_of(hit.segment),
    )
    return NodeWithScore(node=node, score=hit.relevance)


def known_relevance(node: BaseNode, query: str) -> float | None:
    """A node that was retrieved for a rewritten query has none for this one."""
    return node.relevance if isinstance(node, RetrievedNode) and node.query == query else None


def to_segment(node: BaseNode) -> Segment | None:
    """None for a node that is some other document."""
    if lacking := [key for key in _RANGE if key not in node.metadata]:
        if "file_path" in node.metadata and len(lacking) == 1:
            raise InputError(
                f"Node {node.node_id} is not a range of a video: it lacks {lacking[0]}."
            )
        return None
    stamp = node.stamp if isinstance(node, RetrievedNode) else ""
    return _segment(node.metadata, node.get_content(MetadataMode.NONE), stamp)


def segment_in(content: str) -> Segment | None:
    """The range that a node's content names in its metadata, if it does."""
    lines = _METADATA_LINE.findall(content)
    metadata = dict(lines)
    is_plain = len(metadata) == len(lines) and metadata.keys() >= set(_RANGE)
    if is_plain and all(re.fullmatch(_NUMBER, metadata[key]) for key in _RANGE[1:]):
        return _segment(metadata, "")
    if match := _LOCATOR.search(content):
        path = os.fsdecode(unquote_to_bytes(match[1]))
        return Segment(path, float(match[2]), float(match[3]), digest=match[4])
    if label := _LABEL.match(content):
        raise InputError(
            f"Cannot find the frames of {label[0]!r}: the embedding model is shown none of its "
            "metadata. If a node parser has include_metadata=False, set it to True. Otherwise, "
            "the node hides it. Leave video_range out of excluded_embed_metadata_keys, and keep "
            "{metadata_str} in text_template."
        )
    return None


def _segment(metadata: Mapping[str, Any], text: str, stamp: str = "") -> Segment:
    place = str(metadata["file_path"]), float(metadata["start_s"]), float(metadata["end_s"])
    lines = text.removeprefix(Segment(*place).label).strip().splitlines()
    said = "\n".join(line for line in lines if not line.startswith(_SCREEN))
    shown = "\n".join(line.removeprefix(_SCREEN) for line in lines if line.startswith(_SCREEN))
    return Segment(*place, said, metadata.get("digest", ""), stamp, shown)
