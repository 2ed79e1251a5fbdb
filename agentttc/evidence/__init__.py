"""Evidence: what an edit does, as against how sure the model was of it.

`static` passes or rejects each candidate alone. Each file in `kinds` compares the finalists, and
turns what it finds into named terms. `review` gathers them all, and `score` adds the terms up.
"""
