"""The output as a hidden Markov chain: passes, Baum-Welch, the search and its checks."""
