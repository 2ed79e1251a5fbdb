"""The `local` engine: transformers in this process. Only its modules import torch."""
