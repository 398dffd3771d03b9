"""From a camera to an action that runs only if its condition is seen.

    python examples/camera_alert.py SOURCE "A person falls." [PLANNER]

SOURCE is anything that `smartsight watch` takes. PLANNER is any name that LangChain's
`init_chat_model` knows. Without one, the video model itself decides what to do.
"""

import sys
from urllib.parse import urlsplit

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.tools import tool

from smartsight import SmartSight
from smartsight_integrations.langchain import ChatSmartSight, ConfidenceMiddleware


@tool(return_direct=True)
def send_alert() -> str:
    """Call the operator to look at the camera."""
    print("ALERT: the operator has been called.")
    return "Sent."


def main(source, claim, planner=None):
    with SmartSight(private_hosts=urlsplit(source).hostname) as engine:
        planner = planner or ChatSmartSight(engine=engine).bind(tool_choice="send_alert")
        for alert in engine.watch(source, claim, save="build/alerts", on_gap=print):
            print(f"{alert.clock:%H:%M:%S}: {alert.claim} ({alert.confidence:.2f})")
            # Whatever the planner says, the tool runs only if the saved clip shows the claim.
            gate = ConfidenceMiddleware(
                require={"send_alert": claim}, video=alert.clip, engine=engine
            )
            limit = ModelCallLimitMiddleware(run_limit=3)
            agent = create_agent(planner, [send_alert], middleware=[gate, limit])
            state = agent.invoke({"messages": [f"The camera reports: {claim} Alert the operator."]})
            print(state["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
