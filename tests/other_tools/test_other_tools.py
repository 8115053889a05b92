"""The manual's page on other tools, with the real ones."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import mlflow
import numpy as np
import pytest
import skops.io
from helpers import blobs, loans
from sklearn.pipeline import make_pipeline
from test_docs import OTHER_TOOLS, blocks, check_page

import duelsvm as package
from duelsvm import NPSVC, SVC, AutoClassifier, OpenSetClassifier, SVMSearchCV, TableEncoder, load

PATIENCE = 180
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")


@pytest.fixture(autouse=True)
def _mlflow_stays_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")


def test_the_pages_code_runs(duelsvm):
    check_page(OTHER_TOOLS, duelsvm)


@pytest.mark.parametrize(
    "last",
    [SVC(probability=True), NPSVC(strategy="we"), OpenSetClassifier(SVC()), "auto", "command"],
)
def test_skops_has_to_trust_only_public_classes(last, duelsvm):
    frame, y = loans()
    if last == "command":
        frame.assign(status=y).to_csv("loans.csv", index=False)
        duelsvm("train loans.csv --auto")
        model = load("model.npz")
    else:
        model = AutoClassifier() if last == "auto" else make_pipeline(TableEncoder(), last)
        model.fit(frame, y)
    names = skops.io.get_untrusted_types(data=(saved := skops.io.dumps(model)))
    assert names
    assert all(hasattr(package, name.removeprefix("duelsvm.")) for name in names), names
    assert np.array_equal(skops.io.loads(saved, trusted=names).predict(frame), model.predict(frame))


@contextmanager
def served(uri):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "-p", str(port)]
    opener, deadline = build_opener(ProxyHandler({})), time.time() + PATIENCE
    server = subprocess.Popen([*command, "--host", "127.0.0.1"], start_new_session=True)

    def ask(records):
        body = json.dumps({"dataframe_records": records}).encode()
        kind = {"Content-Type": "application/json"}
        with opener.open(Request(f"http://127.0.0.1:{port}/invocations", body, kind)) as reply:
            return json.load(reply)["predictions"]

    try:
        while server.poll() is None and time.time() < deadline:
            with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.5)
        yield ask
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_mlflow_serves_a_tables_model_on_raw_records(duelsvm):
    (frame, y), fresh = loans(), loans(40, seed=1)[0]
    frame.assign(status=y).to_csv("loans.csv", index=False)
    duelsvm("train loans.csv --auto")
    model = load("model.npz")
    trusted = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    logged = mlflow.sklearn.log_model(
        model, name="loans", skops_trusted_types=trusted, pip_requirements=["duelsvm"]
    )
    fresh.loc[0, ["income", "job"]], fresh.loc[1, "job"] = np.nan, "astronaut"
    records, expected = json.loads(fresh.to_json(orient="records")), model.predict(fresh).tolist()
    with served(logged.model_uri) as ask:
        assert ask(records) == expected
        assert [ask([record])[0] for record in records[:3]] == expected[:3]


def test_autolog_records_a_pipeline_but_not_a_bare_estimator():
    X, y, _ = blobs()
    recorded = {}
    mlflow.sklearn.autolog(log_models=False)
    try:
        models = {"bare": SVC(), "search": SVMSearchCV(SVC()), "pipeline": make_pipeline(SVC(C=3))}
        for name, model in models.items():
            with mlflow.start_run() as run:
                model.fit(X, y)
            recorded[name] = mlflow.get_run(run.info.run_id).data
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert recorded["bare"].params == recorded["search"].params == {}
    assert recorded["pipeline"].params["svc__C"] == "3"
    assert recorded["pipeline"].metrics["training_score"] == models["pipeline"].score(X, y)


def test_ipython_loads_the_accelerator():
    cell = "%load_ext duelsvm.accel\nfrom sklearn.svm import SVC\nprint(SVC.__module__)"
    said = subprocess.check_output(["ipython", "--ipython-dir=.", "-c", cell], text=True)
    assert said.strip().endswith("duelsvm.accel")


def test_a_frozen_app_trains_and_predicts_and_names_a_missing_library():
    (app,) = (it for it in blocks(OTHER_TOOLS, "text") if "from duelsvm" in it)
    Path("app.py").write_text(app)
    subprocess.run(["pyinstaller", "app.py"], check=True, capture_output=True)
    assert subprocess.check_output("dist/app/app", text=True).strip() == "['high']"
    (library := next(Path("dist").rglob("duelsvm/native/lib/processor.*"))).unlink()
    broken = subprocess.run("dist/app/app", capture_output=True, text=True)
    assert f"{library} is missing" in broken.stderr
