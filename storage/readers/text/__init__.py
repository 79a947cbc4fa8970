"""Text files: decoding, blocks of lines, and the layout and cells of delimited text."""
