"""Finding what is wrong with a data set before it is trained on."""
