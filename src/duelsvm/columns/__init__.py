"""What the columns of a frame mean: numbers, text, dates, lists, gaps and labels."""
