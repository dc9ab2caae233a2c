"""A trained classifier: load, predict, evaluate, explain, export. It never imports training."""
