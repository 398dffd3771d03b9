"""Segments as nodes. A range travels in metadata, since a `VideoBlock` has none."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, TextNode

from smartsight.library.inquiry import Hit
from smartsight.retrieval.segments import Segment

_RANGE = "file_path", "start_s", "end_s"
_EMBEDDED_KEY = re.compile(r"^(file_path|start_s|end_s|digest): (.*)$", re.MULTILINE)


def metadata_of(segment: Segment) -> dict[str, Any]:
    name = Path(segment.file_path).name
    return segment.citation() | {"file_name": name, "digest": segment.digest}


def fields_of(segment: Segment, extra: Mapping[str, Any] = {}) -> dict[str, Any]:
    """For a node or a document. Its text begins with a label, as an empty one would be skipped."""
    return {
        "text": f"{segment.label}\n{segment.text}".strip(),
        "metadata": {**extra, **metadata_of(segment), "stamp": segment.stamp},
        "excluded_llm_metadata_keys": ["digest", "stamp", "relevance"],
        "excluded_embed_metadata_keys": ["stamp", "relevance"],
    }


def to_node(hit: Hit) -> NodeWithScore:
    node = TextNode(id_=hit.id, **fields_of(hit.segment, {"relevance": hit.relevance}))
    return NodeWithScore(node=node, score=hit.relevance)


def to_segment(node: BaseNode) -> Segment | None:
    """None for a node that is not a range of a video."""
    return _segment(node.metadata, node.get_content(MetadataMode.NONE))


def segment_in(content: str) -> Segment | None:
    """From a node's content with its metadata, which is all that an embedding model is given."""
    header, _, text = content.partition("\n\n")
    return _segment(dict(_EMBEDDED_KEY.findall(header)), text)


def _segment(metadata: Mapping[str, Any], text: str) -> Segment | None:
    if not all(key in metadata for key in _RANGE):
        return None
    place = str(metadata["file_path"]), float(metadata["start_s"]), float(metadata["end_s"])
    said = text.removeprefix(Segment(*place).label).strip()
    return Segment(*place, said, metadata.get("digest", ""), metadata.get("stamp", ""))
