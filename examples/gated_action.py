"""An action that fires only above a threshold.

    python examples/gated_action.py VIDEO "The ball is red." [PLANNER]

PLANNER is any name that LangChain's `init_chat_model` knows. Without one, a fixed chain runs.
"""

import sys

from langchain.agents import create_agent
from langchain_core.runnables import RunnableBranch, RunnableLambda
from langchain_core.tools import tool

from smartsight_integrations.langchain import ConfidenceMiddleware, VerifyClaimTool

THRESHOLD = 0.6


@tool
def send_alert(message: str) -> str:
    """Tell the operator what the camera shows."""
    print(f"ALERT: {message}")
    return "Sent."


def with_chain(video, claim):
    verify = VerifyClaimTool(videos={"camera": video}, min_confidence=THRESHOLD)
    act = RunnableLambda(lambda result: {"message": claim}) | send_alert
    chain = verify | RunnableBranch(
        (lambda result: result.artifact["smartsight"]["accepted"], act),
        lambda result: f"No alert. {result.content}",
    )
    arguments = {"video": "camera", "claim": claim}
    return chain.invoke({"type": "tool_call", "id": "1", "name": verify.name, "args": arguments})


def with_planner(video, claim, planner):
    tools = [VerifyClaimTool(videos={"camera": video}), send_alert]
    gate = ConfidenceMiddleware(THRESHOLD, require={"send_alert": claim})
    agent = create_agent(planner, tools, middleware=[gate])
    task = f"Check this on the camera, and send an alert if it is true: {claim}"
    return agent.invoke({"messages": [task]})["messages"][-1].text


if __name__ == "__main__":
    print(with_planner(*sys.argv[1:]) if len(sys.argv) > 3 else with_chain(*sys.argv[1:]))
