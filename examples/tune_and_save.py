"""Tune an SVM with no grid, save it, and ask it why it chose a class."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from duelsvm import SVC, SVMSearchCV, load, plots, save

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
search = SVMSearchCV(SVC(strategy="ddag")).fit(X, y)
print(search.best_params_, f"held-out accuracy {search.score(X_test, y_test):.1%}")
plots.search_scores(search).savefig("tuning.png")

save(search.best_estimator_, "digits.npz")
print(load("digits.npz").explain(X_test[0]))
