"""Mathematics on arrays. Nothing here knows of accounts or files."""
