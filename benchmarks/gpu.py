"""Ten scored candidates against stock `generate` on a GPU, with no download.

The model has Qwen2.5-VL-7B's shape and random bfloat16 weights. It sees 32 frames of 392 by 392
pixels and writes 256 tokens.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForImageTextToText

from harness import FIRST_QUESTION, NEXT_QUESTIONS, Stock, exactly, paper_options, report, timed
from smartsight import SmartSight, Video

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import tiny

CALLERS = 16
TEXT_7B = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 128000,
    "initializer_range": 0.02,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
}
VISION_7B = {
    "depth": 32,
    "hidden_size": 1280,
    "intermediate_size": 3420,
    "num_heads": 16,
    "out_hidden_size": 3584,
}


def build_7b(device):
    processor = tiny.qwen_processor()
    config = tiny.qwen_config(processor, TEXT_7B, VISION_7B)
    with torch.device(device):
        return AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16), processor


def measure(work, before=lambda: None, repeats=3):
    """Median seconds after one warm-up run, and the peak GB on the GPU. `work` returns host
    values, so it has waited for the device."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    runs = []
    for _ in range(1 + repeats):
        before()
        runs.append(timed(work)[0])
    return median(runs[1:]), torch.cuda.max_memory_allocated() / 1e9


def seconds_to_read_weights(model):
    """For the weights that a decode step uses, at the rate of one large read."""
    used = [*model.get_decoder().layers.parameters(), model.get_output_embeddings().weight]
    size = sum(weight.nbytes for weight in used)
    block = torch.ones(min(size, 2**32) // 4, device=model.device)
    return measure(lambda: float(block.sum()))[0] * size / block.nbytes


def seconds_per_step(engine, frames):
    marks = []
    engine.ask(
        frames,
        FIRST_QUESTION,
        early_stop=False,
        on_progress=lambda p: marks.append(time.perf_counter()) if p.stage == "sampling" else None,
    )
    return median(later - earlier for earlier, later in pairwise(marks))


def run(model, processor, frames, tokens):
    stock = Stock(model.eval(), processor)
    greedy, greedy_gb = measure(lambda: stock.generate(frames, FIRST_QUESTION, **exactly(tokens)))
    report("contender", "seconds", "to greedy", "peak GB")
    report("stock greedy", greedy, 1.0, greedy_gb)

    engine = SmartSight(model, processor=processor, **paper_options(tokens))
    # Random weights never reach a vanishing point, so one is forced: any ratio counts as low.
    at_a_fifth = {"vav_ratio": 1e30, "vav_window": tokens // 5 - 1}

    def row(name, question, before, **options):
        seconds, gb = measure(lambda: engine.ask(frames, question, **options), before)
        report(name, seconds, seconds / greedy, gb)

    row("N=10, stopped at a fifth", FIRST_QUESTION, engine.cache.clear, **at_a_fifth)
    row("N=10, run to the end", FIRST_QUESTION, engine.cache.clear, early_stop=False)
    row("N=10, next question", NEXT_QUESTIONS[0], lambda: None, **at_a_fifth)
    row(
        "N=60, stopped at a fifth",
        FIRST_QUESTION,
        engine.cache.clear,
        num_candidates=60,
        **at_a_fifth,
    )
    questions = [f"{FIRST_QUESTION} Begin with part {n}." for n in range(CALLERS)]
    with ThreadPoolExecutor(CALLERS) as pool:
        ask = partial(engine.ask, frames, **at_a_fifth)
        seconds, gb = measure(lambda: list(pool.map(ask, questions)), repeats=1)
    report(f"{CALLERS} callers at once, each", seconds / CALLERS, seconds / CALLERS / greedy, gb)
    step, read = seconds_per_step(engine, frames), seconds_to_read_weights(model)
    report("ms per step of 10", step * 1e3, "ms to read the weights", read * 1e3, step / read)


def noise(count, side):
    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    return Video(pixels, fps=2).sample(count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="check the script itself, on a CPU")
    if parser.parse_args().tiny:
        run(*tiny.qwen(), noise(4, 112), tokens=15)
    elif torch.cuda.is_available():
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        run(*build_7b("cuda"), noise(32, 392), tokens=256)
    else:
        parser.error("there is no CUDA device")


if __name__ == "__main__":
    main()
