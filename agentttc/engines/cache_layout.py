"""Where a server's prefix cache can pick a request up, and so what it must prefill again."""

from dataclasses import dataclass

KEEP_DECODED_FLAG = "--prefix-cache-retention-interval None"


@dataclass(frozen=True)
class CacheLayout:
    block: int
    # A hit on an earlier prompt ends at a multiple of this.
    prompt_unit: int
    # The same for decoded tokens. None where they are not kept: without KEEP_DECODED_FLAG, vLLM
    # keeps no state of sliding-window or Mamba layers for them.
    reply_unit: int | None

    def recomputed(self, prompt: int, decoded: int) -> int:
        """The tokens prefilled to go on from a cached prompt and so many tokens of a reply."""
        # The last token is always computed, for its logits.
        hit = (prompt - 1) // self.prompt_unit * self.prompt_unit
        if self.reply_unit:
            hit = max(hit, (prompt + decoded - 1) // self.reply_unit * self.reply_unit)
        return prompt + decoded - hit
