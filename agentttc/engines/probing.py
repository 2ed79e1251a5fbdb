"""Finds out, by trying, which probes a vLLM server can run, and so how signals are read."""

import math
from contextlib import suppress
from typing import Any

from agentttc.engines.base import Readout, Tokens
from agentttc.engines.columns import PLUGIN_FIX, Columns
from agentttc.engines.logprobs import ID_PREFIX, TopLogprobs, no_logprobs
from agentttc.engines.routes import GENERATE
from agentttc.engines.server import Server
from agentttc.errors import CapabilityError, RequestRejectedError, ServerUnavailableError

Reader = Columns | TopLogprobs


class ServedProbes:
    def __init__(self, server: Server, model: str) -> None:
        self.has_plugin = False
        self._server, self._model, self._url = server, model, server.endpoint.public_url
        self._prepared: set[Readout] = set()

    def columns(self, readout: Readout) -> Columns:
        stock = readout.probe and readout.probe.reserved_ids and not self.has_plugin
        return Columns(readout, not stock, self._url)

    def reader(self, readout: Readout, masked: bool) -> Reader:
        """The draft's confidence is read after a grammar's mask, and the plugin's before it."""
        if readout.is_plain and (masked or not self.has_plugin):
            return TopLogprobs(readout)
        return self.columns(readout)

    def tokens_in(self, choice: dict[str, Any], reader: Reader | None) -> Tokens:
        """One chunk of the token API, from a request that `reader` shaped."""
        ids = choice.get("token_ids") or []
        if not (reader and ids):
            return Tokens(ids)
        # Taken out, or each waiting stream would hold thousands of objects for the collector.
        if not (logprobs := choice.pop("logprobs", None)):
            raise no_logprobs(self._url)
        try:
            return reader.read(logprobs["content"], ids)
        except CapabilityError as error:
            if not reader.readout.is_plain:
                raise
            # The server came back without the plugin. The retry asks for top logprobs.
            self.has_plugin = False
            raise ServerUnavailableError(str(error)) from None

    async def look_for_plugin(self) -> None:
        with suppress(CapabilityError, RequestRejectedError, KeyError):
            await self._try(self.columns(Readout()))
            self.has_plugin = True

    async def check_pieces(self) -> None:
        try:
            choice = await self._one_token({"logprobs": 0}, output_mode="text")
        except RequestRejectedError:
            return  # The first draft names the fix.
        entries = (choice.get("logprobs") or {}).get("content") or []
        if any(entry["token"].startswith(ID_PREFIX) for entry in entries):
            raise CapabilityError(
                f"{self._url} gives no text for the tokens of its token API; "
                "start vLLM without --return-tokens-as-token-ids"
            )

    async def prepare(self, readout: Readout) -> None:
        if readout.is_plain or readout in self._prepared:
            return
        if readout.probe:
            readout.probe.check_model(await self.model_names())
        columns = self.columns(readout)
        try:
            await self._try(columns)
        except RequestRejectedError as error:
            if "max allowed" not in str(error):
                raise
            raise CapabilityError(
                f"{self._url} returns too few logprobs; start vLLM with --max-logprobs "
                f"{len(columns.ids)}" + ("" if columns.from_plugin else f", or {PLUGIN_FIX}")
            ) from None
        self._prepared.add(readout)

    async def model_names(self) -> list[str]:
        """Where the weights came from, and the name that they are served under."""
        listing = await self._server.retrying(lambda: self._server.json("models"))
        roots = [model.get("root") for model in listing["data"] if model["id"] == self._model]
        return [*filter(None, roots), self._model]

    async def _one_token(self, sampling: dict[str, Any], **fields: str) -> dict[str, Any]:
        sampling = sampling | {"max_tokens": 1}
        body = {"model": self._model, "token_ids": [0], "sampling_params": sampling, **fields}
        answer = await self._server.retrying(lambda: self._server.json(GENERATE, body), retries=1)
        choice: dict[str, Any] = answer["choices"][0]
        return choice

    async def _try(self, columns: Columns) -> None:
        choice = await self._one_token(columns.sampling({}))
        if not choice.get("logprobs"):
            raise no_logprobs(self._url)
        entries = [{"token": ""} | entry for entry in choice["logprobs"]["content"]]
        signals = columns.read(entries, choice["token_ids"]).signals
        if any(math.isnan(values[0]) for values in signals.values()):
            raise CapabilityError(f"{self._url} failed to run a probe; see the server's log")
