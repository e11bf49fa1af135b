"""Tables, dissimilarity matrices and case lists, as users really save them."""
