"""`everlearn backtest`: how a new model would have done on a file.

`replay` has a scratch model and the `baselines` answer each row before they learn its label.
`report` turns the answers into figures and words, and `pictures` draws them.
"""
