# ZIP-RC (arXiv 2512.01457) with its authors' values. Add your model's head:
#
#   ttc: {preset: paper-zip-rc, strategy: {head: head.safetensors}}
n: 8
strategy: {name: zip-rc, alpha: 0.1, beta: 0.01, interval: 64, window: 64, inertia: 0}
evidence: []
waves: false
