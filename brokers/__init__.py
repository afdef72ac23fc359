"""The market side: prices, feeds, market rules, sizing and risk, the account and the brokers."""
