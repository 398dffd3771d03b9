"""An attempt at an answer in the model's own words."""

from collections.abc import Sequence
from contextlib import ExitStack

from smartsight.answer import Answer, Candidate, Usage
from smartsight.confidence.assessor import Assessment, Assessor
from smartsight.confidence.selection import Selection, temperatures
from smartsight.confidence.signals import Evidence
from smartsight.decoding.draft import Draft
from smartsight.decoding.grammar import Grammar
from smartsight.decoding.race import Race
from smartsight.decoding.view import View
from smartsight.errors import OutOfTokensError
from smartsight.messages import Message, ToolCall, last_question
from smartsight.models.instructions import as_plain_turns, call_in, instructed
from smartsight.request import Request


class Writing:
    """Construction samples the candidates; `choose` picks one to `advance`.

    All of it needs the model's lock. `seed` is the call's seed and the attempt's number; `stack`
    holds the buffers until it closes.
    """

    def __init__(
        self,
        view: View,
        messages: Sequence[Message],
        options: Request,
        assessor: Assessor,
        seed: tuple[int, int],
        stack: ExitStack,
    ) -> None:
        self._view, self._options, self._assessor, self._seed = view, options, assessor, seed[0]
        runtime = view.runtime
        question, messages = last_question(messages), as_plain_turns(messages)
        # Before the video is encoded, so that a bad schema fails at once.
        grammar = (
            Grammar.compile(runtime.grammar_tokenizer, options) if options.is_constrained else None
        )
        prompted = instructed(messages, options)
        view.check_fits(prompted)
        self._prefill = prefill = view.prefill(prompted)
        self._evidence = Evidence(
            view, messages, question, assessor.profile.encoder, assessor.wanted
        )
        self._selection = Selection(options, assessor.profile, question)
        self._race = race = Race(
            runtime.model,
            grammar,
            prefill,
            stack.enter_context(runtime.workspaces.lend(prefill.prompt, prefill.runs)),
            temperatures(options, has_video=bool(view.videos)),
            seed,
            options,
            view.control,
        )
        race.run(self._selection.pauses)
        self._openings = [draft.stream.text for draft in race.drafts]
        self._compared: dict[str, list[float]] = {}

    def choose(self) -> None:
        drafts = self._race.drafts
        self._winner = self._selection.choose(drafts, self._measure)
        if (
            self._options.all_signals
            and len(drafts) > 1
            and not self._selection.is_closed(drafts[0])
        ):
            self._measure("agreement")
            self._measure("image_text")
        self._race.resume(self._winner)

    def candidates(self) -> tuple[Candidate, ...]:
        return tuple(map(self._candidate, self._race.drafts))

    @property
    def finished(self) -> bool:
        return self._winner.finish_reason is not None

    @property
    def settled(self) -> tuple[str, str]:
        """The reasoning and the text that no later token can take back. JSON comes whole."""
        stream = self._winner.stream
        return stream.settled_reasoning, "" if self._winner.is_json else stream.settled

    def advance(self) -> None:
        self._race.advance(self._winner)

    def conclude(self) -> Answer:
        view, prefill, winner, drafts = self._view, self._prefill, self._winner, self._race.drafts
        assert winner.finish_reason
        assert winner.saved is not None
        calls = self._tool_calls()
        assessment = Assessment()
        if view.videos:
            rivals = [
                draft for draft in drafts if draft is not winner and not draft.stream.is_reasoning
            ]
            assessment = self._assessor.reply(self._evidence, prefill, winner, rivals)
        if calls:
            assessment.pop("spans", None)  # they point into text that the call replaces
        prefill.remember(winner.token_ids, winner.saved)
        return Answer(
            text="" if calls else winner.stream.text,
            tool_calls=calls,
            reasoning=winner.stream.reasoning,
            tac=view.tac(winner.attention()),
            seed=self._seed,
            finish_reason=winner.finish_reason,
            usage=Usage(
                input_tokens=len(prefill.prompt),
                cached_input_tokens=prefill.cached_tokens,
                output_tokens=len(winner.token_ids),
                reasoning_tokens=winner.stream.reasoning_tokens,
            ),
            candidates=self.candidates(),
            winner=winner.index,
            **view.shown(),
            **assessment,
        )

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        winner = self._winner
        if not winner.is_json:
            return ()
        if winner.finish_reason != "stop" or winner.stream.is_reasoning:
            raise OutOfTokensError(
                f"The answer ran out of tokens after {len(winner.token_ids)}, before its JSON was "
                "complete. Raise max_new_tokens, or limit the schema's strings and lists."
            )
        call = call_in(winner.stream.text, self._options)
        return (ToolCall(*call),) if call else ()

    def _measure(self, name: str) -> list[float]:
        self._compared[name] = self._evidence.among(self._race.drafts, name)
        return self._compared[name]

    def _candidate(self, draft: Draft) -> Candidate:
        return Candidate(
            text=draft.stream.text,
            token_ids=tuple(draft.token_ids),
            logprobs=tuple(draft.logprobs),
            tac=self._view.tac(draft.attention(draft.compared_tokens)),
            early_tac=self._view.tac(draft.attention(draft.vav_token)),
            vav_token=draft.vav_token,
            frame_attention=tuple(draft.attention().tolist()),
            opening=self._openings[draft.index],
            finish_reason=draft.finish_reason,
            signals={name: values[draft.index] for name, values in self._compared.items()},
            to_video=tuple(float(row.sum()) for row in draft.to_steps),
            to_text=tuple(draft.to_text),
        )
