"""The part of Kubeflow Pipelines' REST API that a deployment uses, on loopback."""

import contextlib
import itertools
import json
import logging
import threading

import flask
from werkzeug.serving import make_server

PAGE = 2  # Less than is asked for, as a server may give.


class Api:
    def __init__(self):
        self.tables = {
            k: [] for k in ("pipeline", "pipeline_version", "experiment", "recurring_run", "run")
        }
        self.changes = []
        self.ids = itertools.count(1)

    def add(self, table, fields):
        self.tables[table].append(fields | {f"{table}_id": f"{table}-{next(self.ids)}"})
        return self.tables[table][-1]

    def add_named(self, table, name, **fields):
        if any(row["display_name"] == name for row in self.tables[table]):
            flask.abort(409)
        return self.add(table, {"display_name": name, **fields})

    def page(self, table):
        arguments, rows = flask.request.args, self.tables[table]
        for test in json.loads(arguments.get("filter") or "{}").get("predicates", []):
            wanted = test.get("stringValue") or test["string_value"]
            rows = [row for row in rows if row[test["key"]] == wanted]
        start = int(arguments.get("page_token") or 0)
        more = {"next_page_token": str(start + PAGE)} if start + PAGE < len(rows) else {}
        key = "recurringRuns" if table == "recurring_run" else f"{table}s"
        return ({key: rows[start : start + PAGE]} if rows else {}) | more

    def respond(self, path):
        request = flask.request
        if request.method != "GET":
            self.changes.append(path)
        match request.method, path.replace("recurringruns", "recurring_runs").split("/"):
            case "GET", ["healthz"]:
                return {"multi_user": False}
            case "GET", ["pipelines", _, "versions"]:
                return self.page("pipeline_version")
            case "GET", [table]:
                return self.page(table.removesuffix("s"))
            case "POST", ["pipelines", upload]:
                name, spec = request.args["name"], request.files["uploadfile"].read().decode()
                version = self.add_named("pipeline_version", name, spec=spec)
                return version if upload == "upload_version" else self.add_named("pipeline", name)
            case "POST", ["experiments"]:
                return self.add_named("experiment", request.json["display_name"])
            case "POST", [table]:
                status = {"ENABLE": "ENABLED", "DISABLE": "DISABLED"}.get(request.json.get("mode"))
                return self.add(table.removesuffix("s"), request.json | {"status": status})
            case method, ["recurring_runs", target]:
                identity, _, verb = target.partition(":")
                schedules = self.tables["recurring_run"]
                (schedule,) = (row for row in schedules if row["recurring_run_id"] == identity)
                if method == "DELETE":
                    schedules.remove(schedule)
                    for run in self.tables["run"]:
                        if run.get("recurring_run_id") == identity and run["state"] == "RUNNING":
                            run["state"] = "KILLED"
                else:
                    schedule["status"] = f"{verb.upper()}D"
                return {}
        return flask.abort(404)


@contextlib.contextmanager
def api_server():
    api, app = Api(), flask.Flask(__name__)
    app.route("/apis/v2beta1/<path:path>", methods=["GET", "POST", "DELETE"])(api.respond)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield api, f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
