"""What importing costs and needs, each in a new interpreter."""

import subprocess
import sys

import pytest


def run_without(packages, code):
    block = f"import sys; sys.modules.update(dict.fromkeys({packages!r}))\n"
    return subprocess.run([sys.executable, "-c", block + code], capture_output=True, text=True)


def test_the_engine_needs_neither_framework():
    result = run_without(["langchain_core", "llama_index", "ray"], "from smartsight import *")
    assert result.returncode == 0, result.stderr


def test_help_needs_nothing_heavy():
    code = "from smartsight_integrations.cli import main; main(['ask', '--help'])"
    result = run_without(["torch", "transformers", "numpy", "av", "rich"], code)
    assert "--num-candidates" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("adapter", "package", "extra"),
    [
        ("langchain", "langchain_core", "langchain"),
        ("llama_index", "llama_index", "llama-index"),
        ("ray", "ray", "ray"),
    ],
)
def test_an_adapter_without_its_framework_names_the_extra(adapter, package, extra):
    result = run_without([package], f"import smartsight_integrations.{adapter}")
    assert f"smartsight-integrations[{extra}]" in result.stderr.splitlines()[-1]
