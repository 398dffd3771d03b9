"""LangChain's own suites for chat models, on the default model."""

import io
from types import SimpleNamespace

import PIL.Image
import pytest
from langchain_tests import integration_tests, unit_tests

from smartsight import SmartSight
from smartsight_integrations.langchain import ChatSmartSight


class TestUnit(unit_tests.ChatModelUnitTests):
    chat_model_class = ChatSmartSight


@pytest.mark.slow
class TestIntegration(integration_tests.ChatModelIntegrationTests):
    chat_model_class = ChatSmartSight
    standard_chat_model_params = {"temperature": 0, "max_tokens": 80}  # noqa: RUF012
    model_override_value = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    supports_json_mode = True
    supports_image_inputs = True
    supports_image_tool_message = True
    supports_anthropic_inputs = True
    supported_usage_metadata_details = dict.fromkeys(["invoke", "stream"], ("cache_read_input",))

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def loaded_once(cls):
        return SmartSight(), SmartSight(cls.model_override_value)

    @pytest.fixture(autouse=True)
    def local_picture(self, monkeypatch):
        """In place of the one that the suite would download."""
        PIL.Image.new("RGB", (256, 64), "red").save(file := io.BytesIO(), "PNG")
        monkeypatch.setattr("httpx.get", lambda *_, **__: SimpleNamespace(content=file.getvalue()))

    @pytest.mark.xfail(
        strict=True, reason="the 500M model answers itself unless made to call a tool"
    )
    @pytest.mark.parametrize("model", [{}, {"output_version": "v1"}], indirect=True)
    def test_agent_loop(self, model):
        super().test_agent_loop(model)

    def invoke_with_cache_read_input(self, *, stream=False):
        model = ChatSmartSight(max_tokens=4)
        return [model.invoke("Hello", stream=stream) for _ in range(2)][1]
