"""Finding the maximum: Newton, EM, starts and the search among maxima."""
