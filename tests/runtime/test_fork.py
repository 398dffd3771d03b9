"""An engine in a forked process."""

import subprocess
import sys
import textwrap

from helpers.marks import on_linux


@on_linux
def test_a_forked_child_answers_as_its_parent_does(checkpoints, clip):
    code = """
        import asyncio, multiprocessing, sys, torch
        from smartsight import SmartSight

        torch.set_num_threads(2)
        engine = SmartSight(sys.argv[1], max_new_tokens=4, seed=0)

        def ask():
            engine.cache.clear()
            torch.ones(2**20).exp()  # large enough to need OpenMP's threads
            plain = engine.ask(sys.argv[2], "What?")
            awaited = asyncio.run(engine.aask(sys.argv[2], "Who?"))
            print(plain.token_ids, awaited.token_ids, flush=True)

        ask()
        child = multiprocessing.get_context("fork").Process(target=ask, daemon=True)
        child.start()
        child.join(60)
    """
    arguments = [sys.executable, "-c", textwrap.dedent(code), checkpoints["qwen"], clip]
    parent, child = subprocess.check_output(arguments, text=True).splitlines()
    assert child == parent
