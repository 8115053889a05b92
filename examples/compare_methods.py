"""Find out whether the choice of method matters on some data."""

from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from duelsvm import NPSVC, SVC, MulticlassClassifier, compare

methods = {
    "Max Wins": SVC(C=10),
    "weak elimination": SVC(C=10, strategy="we"),
    "APBDT": SVC(C=10, strategy="apbdt"),
    "DAG-F-NPSVM": NPSVC(C=10, strategy="ddag", membership="density", plane_distance="geometric"),
    "pairwise LDA": MulticlassClassifier(LinearDiscriminantAnalysis()),
}
loaders = {"iris": load_iris, "wine": load_wine, "digits": load_digits}
comparison = compare(methods, {name: load(return_X_y=True) for name, load in loaders.items()})
print(comparison)
comparison.report("report.html")
