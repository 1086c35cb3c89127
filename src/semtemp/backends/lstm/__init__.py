"""The article's LSTM."""
