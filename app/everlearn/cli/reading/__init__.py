"""Reads people's files as a model's inputs and answers. `plan.read` is the way in.

`files` opens any kind of file as a table of text cells, so that all kinds are read alike. `survey`
looks at every cell before anything is sent. From that, and from what is `known` of the model,
`columns` and `targets` decide how each column is read.
"""
