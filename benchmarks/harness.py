"""The stock baseline and the timing tools that the benchmarks share."""

import multiprocessing
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch
import transformers
from transformers.video_utils import VideoMetadata

from smartsight.runtime.backends.features import has_bfloat16

FIRST_QUESTION = "Describe what happens in this video in detail."
NEXT_QUESTIONS = (
    "What is the setting, and how does it change?",
    "Who or what appears, and what do they do?",
    "Describe the colours and the light.",
)

transformers.logging.disable_progress_bar()


def exactly(tokens):
    """Every contender writes answers of one length."""
    return {"min_new_tokens": tokens, "max_new_tokens": tokens}


def paper_options(tokens):
    return {"selection": "tac", "seed": 0, **exactly(tokens)}


class Stock:
    """`generate` as a user of transformers would call it, from frames to tokens."""

    def __init__(self, model, processor):
        self.model, self.processor = model, processor

    @classmethod
    def load(cls, name):
        """In the dtype that is faster on this CPU."""
        dtype = torch.bfloat16 if has_bfloat16() else torch.float32
        model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
        return cls(model, transformers.AutoProcessor.from_pretrained(name))

    def generate(self, frames, question, **options):
        content = [{"type": "video"}, {"type": "text", "text": question}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        metadata = VideoMetadata(
            total_num_frames=round(frames.span_s * 1000),
            fps=1000,
            duration=frames.duration_s,
            frames_indices=[round(time_s * 1000) for time_s in frames.times_s],
        )
        inputs = self.processor(
            text=text,
            videos=[frames.pixels],
            video_metadata=[metadata],
            do_sample_frames=False,
            return_tensors="pt",
        ).to(self.model.device)
        output = self.model.generate(
            **inputs, use_cache=True, return_dict_in_generate=True, **{"do_sample": False} | options
        )
        return output.sequences[:, inputs["input_ids"].shape[1] :].tolist()


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def timed_by_stage(engine, *arguments, **options):
    """Seconds for `engine.ask`, seconds in each stage, and the answer."""
    starts = {"preparing": time.perf_counter()}
    answer = engine.ask(
        *arguments, on_progress=lambda p: starts.setdefault(p.stage, time.perf_counter()), **options
    )
    marks = [*starts.values(), time.perf_counter()]
    stages = {name: round(marks[n + 1] - marks[n], 2) for n, name in enumerate(starts)}
    return marks[-1] - marks[0], stages, answer


def in_own_process(function, *arguments):
    """The result and the peak resident memory in GB, which no other contender has touched."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def describe_machine():
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads, "
        f"{torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}"
    )


def report(*cells):
    """One table row, at once, so that a long run that is stopped has lost nothing."""
    print(" | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), flush=True)
