"""Evidence: what an edit does, as against how sure the model was of it.

`static` takes part in passing or rejecting each candidate. The others annotate a search's
finalists, and `review` orders those by what was found.
"""
