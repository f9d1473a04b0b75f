"""Reads a user's file as a model's inputs and answers. Start at `plan.read`.

1. `formats` opens CSV, JSON, Parquet or a workbook as a `TextTable`, so all are read alike.
2. `survey` makes one pass over the file, and notes what each column's cells look like.
3. `columns` and `targets` choose a parser for each column, from the survey, the user's `Choices`
   and the `KnownModel`. Where they would have to guess, they raise `BadInput`.
4. `Plan.chunks` makes a second pass, and yields the parsed rows.
"""
