"""A language model that answers prompts: on this machine, or on an OpenAI-compatible server.

A local one is a chat model or one like Flan-T5, with safetensors weights, from a folder or from
the Hugging Face hub (`NAME` or `NAME@REVISION`). No downloaded code is run. Only a local model
gives likelihoods, and so UMA and MRR.

Posts leave the machine only for the address that the user gives. `OPENAI_BASE_URL` is ignored, no
redirect is followed, and a proxy from the environment is used for https alone. `OPENAI_API_KEY` is
sent to that address, whoever runs it, and is never stored. Runs and models store only a checksum
of the address, so someone else's model cannot send posts anywhere.

Each reply is cached as it arrives, so a stopped command resumes, and nothing is paid for twice.
"""

import hashlib
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import torch
from torch import Tensor

from xstyle.cache import note_use, stage_folder
from xstyle.errors import InputError, RunError
from xstyle.files import write_atomically
from xstyle.hub import Source, load, try_locate
from xstyle.settings import PromptedSettings, base_url, is_withheld
from xstyle.terminal import progress_bar
from xstyle.training.backbone import key_value_cache

if TYPE_CHECKING:
    import openai

_KEY_VARIABLE = "OPENAI_API_KEY"
# Each completes "the model's rewrite ...".
REFUSED, EMPTY = "was refused", "was empty"
CUT_OFF, TOO_LONG = "was cut off", "was not begun, as the prompt is too long"
_REVISION = 1  # raise it when the same query would get another reply
_FAILURE_OF_CODE = {
    "content_filter": REFUSED,
    "content_policy_violation": REFUSED,
    "invalid_prompt": REFUSED,
    "context_length_exceeded": TOO_LONG,
}
_BATCH, _BATCH_TOKENS = 32, 6000
_MIN_FOR_PROGRESS_BAR = 20


class Query(NamedTuple):
    prompt: str
    temperature: float
    seed: int  # of sampling, and 0 without it
    max_tokens: int  # 0 for the server's own limit


class Reply(NamedTuple):
    text: str
    failure: str | None = None


_OnReply = Callable[[Query, Reply], None]


class LanguageModel(ABC):
    """Caches replies. `identity` is all that tells this model's replies from another's."""

    def __init__(self, *identity: str) -> None:
        self._key = _digest([_REVISION, *identity])

    def replies(self, queries: Sequence[Query]) -> list[Reply]:
        note_use(self._key)
        found = {}
        for query in queries:
            # A whole reply stands under any limit, so raising that asks only for the others.
            if stored := self._cached(query[:-1]) or self._cached(query):
                found[query] = Reply(*stored)
        missing = [query for query in dict.fromkeys(queries) if query not in found]

        def on_reply(query: Query, reply: Reply) -> None:
            found[query] = reply
            if reply.failure in (None, REFUSED, CUT_OFF):  # another failure may not recur
                self._store(query if reply.failure == CUT_OFF else query[:-1], reply)
            bar.update()

        if missing:
            with _bar("replies", len(missing)) as bar:
                self._answer(missing, on_reply)
        return [found[query] for query in queries]

    def log_likelihoods(self, prompts: Sequence[str], texts: Sequence[str]) -> list[float]:
        """log p(text | prompt), summed over tokens and the end mark. NaN where it is unknown."""
        return [math.nan] * len(prompts)

    @abstractmethod
    def _answer(self, queries: Sequence[Query], on_reply: _OnReply) -> None:
        """Call `on_reply` with each reply as soon as it arrives."""

    def _cached(self, asked: Sequence[Any]) -> Any:
        try:
            return json.loads((stage_folder("replies") / self._key / _digest(asked)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _store(self, asked: Sequence[Any], answer: Any) -> None:
        path = stage_folder("replies") / self._key / _digest(asked)
        write_atomically(path, json.dumps(answer).encode())


class ServerModel(LanguageModel):
    """A server's chat completions.

    After a rate limit, a time-out or a server's error, the `openai` client waits as `Retry-After`
    says, or else longer each time, and tries again. A wrong key or name stops at the first request.
    """

    def __init__(self, settings: PromptedSettings) -> None:
        if is_withheld(settings.address):
            raise InputError(
                f"{settings.model} ran on a server, and xstyle stores no address: give one that "
                "you trust with your posts, as --address (in Python, address=)"
            )
        self._settings, self._url = settings, base_url(settings.address)
        self._host = urlsplit(self._url).netloc
        self._api_key = os.environ.get(_KEY_VARIABLE, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise InputError(f"{_KEY_VARIABLE} holds a character that no key has: set it again")
        super().__init__(self._url, settings.model)

    def _answer(self, queries: Sequence[Query], on_reply: _OnReply) -> None:
        import openai

        # A redirect would take the posts elsewhere, and without TLS a proxy would read them.
        http = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=urlsplit(self._url).scheme == "https"
        )
        client = openai.OpenAI(
            base_url=self._url,
            api_key=self._api_key or "none",  # a local server wants none, but the client does
            timeout=self._settings.timeout,
            max_retries=self._settings.retries,
            http_client=http,
        )

        def ask(query: Query) -> None:
            on_reply(query, self._ask(client, query))

        with client, ThreadPoolExecutor(self._settings.parallel) as pool:
            ask(queries[0])  # a wrong key or name then costs one request
            try:
                for future in as_completed([pool.submit(ask, each) for each in queries[1:]]):
                    future.result()
            finally:
                pool.shutdown(cancel_futures=True)

    def _ask(self, client: "openai.OpenAI", query: Query) -> Reply:
        import openai

        options: dict[str, Any] = {"seed": query.seed} if query.temperature else {}
        if query.max_tokens:
            options["max_completion_tokens"] = query.max_tokens
        try:
            completion = client.chat.completions.create(
                model=self._settings.model,
                messages=[{"role": "user", "content": query.prompt}],
                temperature=query.temperature,
                **options,
            )
        except openai.APIStatusError as error:
            if error.status_code == 400 and error.code in _FAILURE_OF_CODE:
                return Reply("", _FAILURE_OF_CODE[error.code])
            raise self._error_for(error) from None
        except openai.APITimeoutError:
            cause = f"gave no reply in {self._settings.timeout:g} s"
            raise self._run_error(cause, "raise prompted.timeout") from None
        except openai.APIConnectionError:
            raise self._run_error("cannot be reached", "check the address") from None
        except json.JSONDecodeError:
            completion = None
        return self._parse(completion)

    def _parse(self, completion: Any) -> Reply:
        try:
            choice = completion.choices[0]
            reason, text = choice.finish_reason, (choice.message.content or "").strip()
        except (AttributeError, LookupError, TypeError):
            cure = "check the address, which usually ends in /v1"
            raise self._run_error("sent something that is no chat completion", cure) from None
        if choice.message.refusal or reason == "content_filter":
            return Reply("", REFUSED)
        if reason == "length":
            return Reply("", CUT_OFF)
        if reason == "error":  # a gateway's, after it has sent status 200
            raise self._run_error("failed in the middle of a reply", "wait")
        return Reply(text, None if text else EMPTY)

    def _error_for(self, error: "openai.APIStatusError") -> Exception:
        status, body = error.status_code, error.body
        said = str(body.get("message", body) if isinstance(body, dict) else body or "")
        said = said.replace(self._api_key, "[key]") if self._api_key else said
        said = "".join(filter(str.isprintable, " ".join(said.split())))[:200]
        cause = f"answered {status}" + f" ({said})" * bool(said)
        if error.code == "insufficient_quota":
            return self._run_error(cause, "add credit")
        if status == 429:
            return self._run_error(cause, "wait, or lower prompted.parallel")
        if status in (408, 409) or status >= 500:
            return self._run_error(cause, "wait")
        if status < 400:
            cure = "xstyle follows no redirect, so give the final address"
        elif status in (401, 403):
            cure = f"put a key for it in the environment variable {_KEY_VARIABLE}"
        elif status == 404:
            cure = "check the model's name, and the address, which usually ends in /v1"
        elif error.param == "temperature":
            cure = "set prompted.temperature=1"
        else:
            cure = "check the settings under prompted."
        return InputError(f"{self._host} {cause}: {cure}")

    def _run_error(self, cause: str, cure: str) -> RunError:
        return RunError(f"{self._host} {cause}: {cure}, and repeat this. Earlier replies are kept")


class LocalModel(LanguageModel):
    """A chat model, or an encoder-decoder such as Flan-T5. It is loaded when first needed."""

    def __init__(self, source: Source, device: str) -> None:
        if not (found := try_locate(source)):
            raise InputError(
                f"the model {source.name} could not be downloaded: check its name, go online, or "
                "give a folder or another model with --llm (prompted.model)"
            )
        self._source, self._device = source, device
        templates = sorted(found.folder.glob("chat_template.*"))
        templates += sorted(found.folder.glob("*config.json"))
        super().__init__(found.revision, device, *(path.read_bytes().hex() for path in templates))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        kinds = ("AutoModelForCausalLM", "AutoModelForSeq2SeqLM")
        tokeniser, network = load(self._source, lambda config: kinds[config.is_encoder_decoder])
        tokeniser.padding_side = "right" if network.config.is_encoder_decoder else "left"
        return tokeniser, network.to(self._device)

    def _ids(self, prompt: str) -> list[int]:
        tokeniser, _ = self._loaded
        if not tokeniser.chat_template:
            return list(tokeniser(prompt)["input_ids"])
        chat = tokeniser.apply_chat_template(
            [{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            tokenize=False,
            enable_thinking=False,
        )
        return list(tokeniser(chat, add_special_tokens=False)["input_ids"])

    @property
    def _context(self) -> float:
        return getattr(self._loaded[1].config, "max_position_embeddings", None) or math.inf

    def _answer(self, queries: Sequence[Query], on_reply: _OnReply) -> None:
        ids = {}
        for query in queries:
            if len(read := self._ids(query.prompt)) + query.max_tokens > self._context:
                on_reply(query, Reply("", TOO_LONG))
            else:
                ids[query] = read
        for batch in self._batches(ids):
            self._generate(batch, [ids[query] for query in batch], on_reply)

    def _batches(self, ids: dict[Query, list[int]]) -> Iterator[list[Query]]:
        batch: list[Query] = []
        for query in sorted(ids, key=lambda query: len(ids[query])):
            length = len(ids[query]) + max(each.max_tokens for each in (*batch, query))
            if batch and (len(batch) == _BATCH or length * (len(batch) + 1) > _BATCH_TOKENS):
                yield batch
                batch = []
            batch.append(query)
        if batch:
            yield batch

    @torch.inference_mode()
    def _generate(self, batch: Sequence[Query], ids: list[list[int]], on_reply: _OnReply) -> None:
        """Unlike `generate`, it drops a row that has ended: one reply may be many times longer."""
        tokeniser, network = self._loaded
        ends = network.generation_config.eos_token_id
        ends = {tokeniser.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        inputs = tokeniser.pad({"input_ids": ids}, return_tensors="pt").to(self._device)
        decoding = _DecoderState(network, inputs["input_ids"], inputs["attention_mask"])
        sequences = [_Sequence(query) for query in batch]
        while sequences:
            unfinished = []
            for row, (sequence, logits) in enumerate(
                zip(sequences, decoding.logits(), strict=True)
            ):
                if sequence.extend(logits) in ends:
                    text = tokeniser.decode(sequence.tokens[:-1], skip_special_tokens=True).strip()
                    on_reply(sequence.query, Reply(text, None if text else EMPTY))
                elif len(sequence.tokens) == sequence.query.max_tokens:
                    on_reply(sequence.query, Reply("", CUT_OFF))
                else:
                    unfinished.append(row)
            if sequences := [sequences[row] for row in unfinished]:
                decoding.advance(unfinished, [sequence.tokens[-1] for sequence in sequences])

    def log_likelihoods(self, prompts: Sequence[str], texts: Sequence[str]) -> list[float]:
        note_use(self._key)
        scores = []
        with _bar("likelihoods", len(prompts)) as bar:
            for pair in zip(prompts, texts, strict=True):
                if (score := self._cached(pair)) is None:
                    self._store(pair, score := self._log_likelihood(*pair))
                scores.append(score)
                bar.update()
        return scores

    @torch.inference_mode()
    def _log_likelihood(self, prompt: str, text: str) -> float:
        tokeniser, network = self._loaded
        asked = self._ids(prompt)
        said = tokeniser(text, add_special_tokens=False)["input_ids"]
        if len(asked) + len(said) >= self._context:
            return math.nan
        targets = torch.tensor([[*said, tokeniser.eos_token_id]], device=self._device)
        if network.config.is_encoder_decoder:
            logits = network(torch.tensor([asked], device=self._device), labels=targets).logits
        else:
            whole = torch.tensor([asked + said], device=self._device)
            logits = network(whole, logits_to_keep=len(said) + 1).logits[:, -len(said) - 1 :]
        return float(logits.log_softmax(dim=-1).gather(-1, targets[..., None]).sum())


@lru_cache(maxsize=1)  # a model takes gigabytes
def local_model(source: Source, device: str) -> LocalModel:
    return LocalModel(source, device)


class _Sequence:
    """A reply being decoded. It has its own generator, so its batch cannot change a sample."""

    def __init__(self, query: Query) -> None:
        self.query, self.tokens = query, list[int]()
        self._rng = torch.Generator().manual_seed(int(_digest(query[:-1])[:15], 16))

    def extend(self, logits: Tensor) -> int:
        if temperature := self.query.temperature:
            token = (logits / temperature).softmax(dim=0).multinomial(1, generator=self._rng)
        else:
            token = logits.argmax()
        self.tokens.append(int(token))
        return self.tokens[-1]


class _DecoderState:
    """A network's inputs and key-value cache, for the rows that are still being decoded."""

    def __init__(self, network: Any, ids: Tensor, mask: Tensor) -> None:
        self._network, self._ids, self._mask = network, ids, mask  # (B, T)
        self._cache: dict[str, Any] = {}
        self._encoded: Tensor | None = None
        if network.config.is_encoder_decoder:
            self._encoded = network.get_encoder()(ids, attention_mask=mask).last_hidden_state
            self._ids = torch.full_like(ids[:, :1], network.config.decoder_start_token_id)

    def logits(self) -> Tensor:
        """Of each row's next token: (B, vocabulary)."""
        inputs: dict[str, Any]
        if self._encoded is None:
            positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -self._ids.shape[1] :]
            inputs = {"input_ids": self._ids, "position_ids": positions, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": self._ids, "encoder_outputs": (self._encoded,)}
        output = self._network(**inputs, **self._cache, attention_mask=self._mask, use_cache=True)
        self._cache = key_value_cache(output)
        if not self._cache:
            raise InputError(
                f"xstyle cannot run a {type(self._network).__name__} itself: put it on a server, "
                "and give --address"
            )
        return output.logits[:, -1].cpu()

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        kept = self._ids.new_tensor(rows)
        for cache in self._cache.values() if len(rows) < len(self._ids) else ():
            cache.reorder_cache(kept)
        self._ids, self._mask = self._ids.new_tensor(tokens)[:, None], self._mask[kept]
        if self._encoded is None:
            self._mask = torch.cat([self._mask, torch.ones_like(self._ids)], dim=1)
        else:
            self._encoded = self._encoded[kept]


def _bar(label: str, total: int) -> Any:
    return progress_bar(desc=label, total=total, disable=total < _MIN_FOR_PROGRESS_BAR)


def _digest(parts: Sequence[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
