"""Running a LangChain agent both ways."""

import asyncio

import pytest
from langgraph.types import Command

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Sends an agent a message or a command, and gives its state."""

    def invoke(agent, given="Watch the door."):
        given = given if isinstance(given, Command) else {"messages": [given]}
        if request.param == "sync":
            return agent.invoke(given, THREAD)
        return asyncio.run(agent.ainvoke(given, THREAD))

    return invoke
