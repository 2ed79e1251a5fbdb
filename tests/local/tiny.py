"""Small random-weight models with a byte tokenizer: real architectures, and nothing to download."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from agentttc.engines.base import Extension, Readout, Tokens
from agentttc.engines.local.engine import LocalEngine
from agentttc.engines.local.model import Model
from agentttc.engines.local.settings import LocalSettings

TEMPLATE = (
    "{% if tools %}Tools: {{ tools | tojson }}\n{% endif %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{% for c in m.tool_calls %}[{{ c.function.arguments.command }}]{% endfor %}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% if think %}<think>\n{% endif %}{% endif %}"
)
SIZES = {
    "vocab_size": 257,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,  # Large enough that what a token attends to matters.
    "bos_token_id": 256,
    "eos_token_id": 256,
    "pad_token_id": 256,
}
READOUT = Readout()
# A test that takes one of these runs on a GPU too, where there is one.
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", chat_template=TEMPLATE
    )


def tiny_module(kind="llama", **options):
    """The same weights for the same arguments."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES | options)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def tiny_engine(kind="llama", settings=None, device="cpu", **options):
    model = Model(kind, tiny_module(kind, **options).to(device))
    return LocalEngine(kind, model, byte_tokenizer(), settings or LocalSettings())


def ask(text="hello", **options):
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": 24, "ignore_eos": True} | options


async def decode(prefix, candidate=0, after=(), seed=None, readout=READOUT, halt_at=()):
    tokens = Tokens()
    seed = candidate if seed is None else seed
    async for more in prefix.decode(Extension(candidate, after, seed, readout, halt_at)):
        tokens.extend(more)
    return tokens


@torch.inference_mode()
def stock_confidence(module, prompt, reply, top_k=5):
    """Each reply token's confidence, from one plain forward pass of transformers."""
    logits = module(torch.tensor([[*prompt, *reply]])).logits[0, len(prompt) - 1 : -1]
    return (-logits.float().log_softmax(-1).topk(top_k).values.mean(-1)).tolist()
