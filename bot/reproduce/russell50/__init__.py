"""The Word2Vec candlestick paper, on the largest US stocks."""
