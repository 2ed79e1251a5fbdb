# The agent run of the Consilience paper (arXiv 2608.09898) on gpt-oss-120b, by its authors'
# procedure: their keyword trigger, their filter, a scope for each candidate, no cuts, no evidence.
#
#   vllm serve openai/gpt-oss-120b \
#       --enable-auto-tool-choice --tool-call-parser openai \
#       --enable-scale-out --enable-prefix-caching --enable-prompt-tokens-details \
#       --prefix-cache-retention-interval None
n: 32
strategy: {name: consilience, alpha: 3, window: 0.2, skip: 0.05, top_k: 5, think_first: false}
trigger: {name: keywords, min_lines: 40}
scope: per-candidate
filter: same-kind
evidence: []
waves: false
early_start: false
limits: {deadline: 86400, stall: 86400}
