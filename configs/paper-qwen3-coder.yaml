# The agent run of the Consilience paper (arXiv 2608.09898) on Qwen3-Coder-Next, by its authors'
# procedure: their keyword trigger, their filter, a scope for each candidate, no cuts, no evidence.
#
#   vllm serve Qwen/Qwen3-Coder-Next --tensor-parallel-size 4 \
#       --enable-auto-tool-choice --tool-call-parser qwen3_coder \
#       --enable-scale-out --enable-prefix-caching --enable-prompt-tokens-details \
#       --prefix-cache-retention-interval None --prefix-match-unit 64
n: 32
strategy: {name: consilience, alpha: 3, window: 0.2, skip: 0.05, top_k: 5, think_first: false}
trigger: {name: keywords, min_lines: 100}
scope: per-candidate
filter: same-kind
evidence: []
waves: false
early_start: false
limits: {deadline: 86400, stall: 86400}
