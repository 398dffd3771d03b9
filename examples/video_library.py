"""Index a folder of videos, and ask it questions. Each answer has its source, or is a refusal.

Usage: python examples/video_library.py FOLDER_OR_VIDEO [QUESTION...]
"""

import sys

from smartsight_integrations.llama_index import VideoLibrary

videos, *questions = sys.argv[1:]
library = VideoLibrary("build/store")
print(library.add(videos))

engine = library.as_query_engine(min_confidence=0.3)
for question in questions or ["What color is the ball on the grass?", "What is the chef cooking?"]:
    response = engine.query(question)
    scores = response.metadata["smartsight"]
    print(f"{question}\n  {response}")
    if scores["accepted"]:
        [source] = scores["citations"]
        print(f"  {source['file_path']}, {source['start_s']:.0f} to {source['end_s']:.0f} s")
        print(f"  confidence {scores['confidence']:.2f}, relevance {scores['relevance']:.2f}")
