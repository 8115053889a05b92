"""What a duel trains: quadratic programs (C-SVM, NPSVM), or a foreign classifier."""
