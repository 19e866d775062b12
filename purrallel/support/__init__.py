"""Small parts that every layer uses: models, text, units, files, logs and signatures."""
