"""The pure cores of the scorers and the learner, and what passes between them."""
