"""A fit that follows a stream: its latest rows, and a quadratic model of all the rest."""
