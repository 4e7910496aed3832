"""Files: the reader of signals, and saved fits."""
