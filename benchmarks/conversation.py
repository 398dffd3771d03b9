"""Five questions about one video through a LangChain agent, against five stock greedy answers.

Both write 64 tokens an answer and read the file. The agent has default options, and keeps the
history; the stock model is spared it.
"""

import argparse

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from harness import FIRST_QUESTION, NEXT_QUESTIONS, Stock, describe_machine, exactly, report, timed
from smartsight import Video
from smartsight.options import DEFAULT_MODEL
from smartsight_integrations.langchain import ChatSmartSight

QUESTIONS = FIRST_QUESTION, *NEXT_QUESTIONS, "What might happen next, and why?"
TOKENS = 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video")
path = parser.parse_args().video
video = {"type": "video", "url": path}
stock, model = Stock.load(DEFAULT_MODEL), ChatSmartSight(device="cpu", **exactly(TOKENS))
stock.generate(Video(path).sample(1), "Hello.", **exactly(4))
model.invoke([HumanMessage([video, "Hello."])], num_frames=1, **exactly(12))
agent, thread = (
    create_agent(model, checkpointer=InMemorySaver()),
    {"configurable": {"thread_id": 1}},
)

describe_machine()
ours = [
    timed(agent.invoke, {"messages": [HumanMessage([video, q] if n == 0 else q)]}, thread)[0]
    for n, q in enumerate(QUESTIONS)
]
report("agent", *ours, "in all", sum(ours))
theirs = [
    timed(lambda q: stock.generate(Video(path).sample(8), q, **exactly(TOKENS)), question)[0]
    for question in QUESTIONS
]
report("stock greedy", *theirs, "in all", sum(theirs))
report("times faster", sum(theirs) / sum(ours))
