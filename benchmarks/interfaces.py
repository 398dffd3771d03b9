"""A video file through each interface, beside stock greedy `generate`, on a CPU.

Reading the file is timed too. The command line and its baseline also start Python and load the
model.
"""

import argparse
import asyncio
import subprocess
import sys
from pathlib import Path
from statistics import median

from harness import (
    FIRST_QUESTION,
    NEXT_QUESTIONS,
    Stock,
    describe_machine,
    exactly,
    report,
    timed,
)
from smartsight import SmartSight, Video
from smartsight.options import DEFAULT_MODEL

TOKENS = 64


def stock_answer(stock, path):
    return stock.generate(Video(path).sample(8), FIRST_QUESTION, **exactly(TOKENS))


def interfaces(engine, path):
    from langchain_core.messages import HumanMessage
    from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock

    from smartsight_integrations.langchain import ChatSmartSight
    from smartsight_integrations.llama_index import SmartSightLLM

    chat, llm = ChatSmartSight(engine=engine), SmartSightLLM(engine=engine)

    def langchain(question):
        return [HumanMessage([{"type": "video", "url": path}, {"type": "text", "text": question}])]

    def llama_index(question):
        return [ChatMessage(blocks=[VideoBlock(path=path), TextBlock(text=question)])]

    return {
        "engine": lambda q: engine.ask(path, q),
        "LangChain invoke": lambda q: chat.invoke(langchain(q)),
        "LangChain stream": lambda q: list(chat.stream(langchain(q))),
        "LangChain ainvoke": lambda q: asyncio.run(chat.ainvoke(langchain(q))),
        "LlamaIndex chat": lambda q: llm.chat(llama_index(q)),
        "LlamaIndex stream_chat": lambda q: list(llm.stream_chat(llama_index(q))),
        "LlamaIndex achat": lambda q: asyncio.run(llm.achat(llama_index(q))),
    }


def adapter_milliseconds(engine, calls):
    """The engine replays a recorded answer here, so that only the adapter is timed."""
    answer = calls["engine"](FIRST_QUESTION)
    engine.chat = lambda *_, **__: answer
    engine.stream = lambda *_, **__: (item for item in [*["word "] * TOKENS, answer])
    return {
        name: 1e3 * median(timed(call, FIRST_QUESTION)[0] for _ in range(200))
        for name, call in calls.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--stock-once", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    path, stock = arguments.video, Stock.load(DEFAULT_MODEL)
    if arguments.stock_once:
        stock_answer(stock, path)
        return
    engine = SmartSight(device="cpu", seed=0, **exactly(TOKENS))
    stock.generate(Video(path).sample(1), "Hello.", **exactly(4))
    engine.ask(path, "Hello.", num_frames=1, **exactly(12))
    describe_machine()
    greedy, _ = timed(stock_answer, stock, path)
    report("interface", "first s", "to greedy", "next s", "to greedy")
    report("stock greedy", greedy, 1.0)
    calls = interfaces(engine, path)
    for name, call in calls.items():
        engine.cache.clear()
        first, following = (timed(call, q)[0] for q in (FIRST_QUESTION, NEXT_QUESTIONS[0]))
        report(name, first, first / greedy, following, following / greedy)

    command = Path(sys.executable).parent / "smartsight"
    flags = [f"--{name.replace('_', '-')}={v}" for name, v in exactly(TOKENS).items()]
    script, _ = timed(subprocess.check_output, [sys.executable, __file__, path, "--stock-once"])
    ask, _ = timed(
        subprocess.check_output, [command, "ask", path, FIRST_QUESTION, "--quiet", *flags]
    )
    report("stock greedy, as a script", script, 1.0)
    report("smartsight ask", ask, ask / script)
    report("smartsight --help", timed(subprocess.check_output, [command, "--help"])[0])
    for name, milliseconds in adapter_milliseconds(engine, calls).items():
        report(f"ms added by {name}", milliseconds)


if __name__ == "__main__":
    main()
