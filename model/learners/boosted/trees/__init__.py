"""Small trees: how they score, and how they are grown on weighted records."""
