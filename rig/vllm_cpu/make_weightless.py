"""Write model folders that have a real model's shape and markers, and no weights.

Both use gpt-oss's vocabulary, which the harmony package holds. usage: make_weightless.py DIR
"""

import base64
import json
import os
import sys
import tempfile
from pathlib import Path

from openai_harmony import HarmonyEncodingName, load_harmony_encoding
from tiktoken_ext import openai_public
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

ORDINARY_TOKENS, LAST_MARKER = 199_998, 200_018
SHARED = {"vocab_size": 201_088, "dtype": "bfloat16"}
GPT_OSS_120B = {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "hidden_size": 2880,
    "head_dim": 64,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "num_hidden_layers": 36,
    "num_local_experts": 128,
    "layer_types": ["sliding_attention", "full_attention"] * 18,
    "sliding_window": 128,
    "max_position_embeddings": 131_072,
}
QWEN3_CODER_NEXT = {
    "architectures": ["Qwen3NextForCausalLM"],
    "model_type": "qwen3_next",
    "hidden_size": 2048,
    "head_dim": 256,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "num_hidden_layers": 48,
    "layer_types": [*["linear_attention"] * 3, "full_attention"] * 12,
    "max_position_embeddings": 262_144,
}
CHATML = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def harmony_tokenizer():
    decode = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)._inner.decode_bytes
    markers = [bytes(decode([id])).decode() for id in range(ORDINARY_TOKENS, LAST_MARKER + 1)]
    openai_public.load_tiktoken_bpe = lambda *args, **kwargs: {}  # Only its pattern is wanted.
    os.environ["TIKTOKEN_CACHE_DIR"] = ""
    with tempfile.NamedTemporaryFile() as ranks:
        for id in range(ORDINARY_TOKENS):
            ranks.write(b"%b %d\n" % (base64.b64encode(bytes(decode([id]))), id))
        ranks.flush()
        pattern = openai_public.o200k_base()["pat_str"]
        return TikTokenConverter(ranks.name, pattern, extra_special_tokens=markers).converted()


def save(folder, tokenizer, config, endings, **settings):
    fast = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=endings[0], **settings)
    fast.save_pretrained(folder)
    ids = list(map(tokenizer.token_to_id, endings))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))
    (folder / "config.json").write_text(json.dumps(SHARED | config | {"eos_token_id": ids[0]}))


out, tokenizer = Path(sys.argv[1]), harmony_tokenizer()
# vLLM renders gpt-oss's prompts with the harmony package, and never reads its template.
save(out / "gpt-oss", tokenizer, GPT_OSS_120B, ["<|return|>", "<|call|>"], chat_template="unread")

tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
tags = ("<tool_call>", "</tool_call>", "<think>", "</think>")
tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
chatml = {"chat_template": CHATML, "bos_token": "<|im_start|>"}
save(out / "hybrid", tokenizer, QWEN3_CODER_NEXT, ["<|im_end|>"], **chatml)
