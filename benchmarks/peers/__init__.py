"""Other servers, set up as their docs advise, that return a bare label from the same backbone."""
