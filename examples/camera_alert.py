"""From a camera to an action that runs only if its condition is seen.

    python examples/camera_alert.py SOURCE "A person falls." [PLANNER]

SOURCE is anything that `smartsight watch` takes. PLANNER is any name that LangChain's
`init_chat_model` knows. Without one, the video model itself calls the tool.
"""

import sys
from urllib.parse import urlsplit

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool

from smartsight import SmartSight
from smartsight_integrations.langchain import ChatSmartSight, ConfidenceMiddleware


@tool(return_direct=True)
def send_alert() -> str:
    """Call the operator to look at the camera."""
    print("ALERT: the operator has been called.")
    return "Sent."


@wrap_model_call
def must_act(request, handler):
    """A small model would rather talk about a tool than call it."""
    return handler(request.override(tool_choice="any"))


def main(source, claim, planner=None):
    with SmartSight(private_hosts=urlsplit(source).hostname) as engine:
        planner = planner or ChatSmartSight(engine=engine)
        for alert in engine.watch(source, claim, save="build/alerts", on_gap=print):
            print(f"{alert.clock:%H:%M:%S}: {alert.claim} ({alert.confidence:.2f})")
            # Whatever the planner says, the tool runs only if the saved clip shows the claim.
            gate = ConfidenceMiddleware(
                require={"send_alert": claim}, video=alert.clip, engine=engine
            )
            agent = create_agent(planner, [send_alert], middleware=[gate, must_act])
            state = agent.invoke({"messages": [f"The camera reports: {claim} Alert the operator."]})
            print(state["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
