"""The LSTM, STBC and genetic fuzzy paper, on the Taiwan Top 50 ETF."""
