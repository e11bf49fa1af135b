"""Jobs on tables: clustering, embedding, training and evaluation."""
