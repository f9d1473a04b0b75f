"""Reads people's files as a model's inputs and answers.

`files` opens a file as a table of text cells. `survey` looks at every cell once, before anything
is sent, and `columns` and `targets` decide from that, and from the model, how each column is read.
"""
