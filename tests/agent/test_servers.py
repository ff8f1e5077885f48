"""A machine without a desktop: alerts through Apprise, and metrics through the real node exporter."""

import contextlib
import http.client
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from prometheus_client.parser import text_string_to_metric_families

from cudacanary.errors import CanaryError
from cudacanary.monitor.delivery import remote
from cudacanary.presentation.notices import sample
from cudacanary.system.files.resources import data_file
from support.desktop import Processes
from support.tools import must, require, wait_for
from support.toy_stack import NCCL

pytestmark = pytest.mark.full


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        self.received, self.failing, self.may_answer_slow = [], set(), threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(request):
                message = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
                if request.path not in self.failing:
                    self.received.append((request.path, message))
                if request.path == "/slow":
                    self.may_answer_slow.wait()
                request.send_response(500 if request.path in self.failing else 200)
                request.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)

    def address(self, path):
        return f"json://me:hunter2@127.0.0.1:{self.server_port}{path}"

    def titles(self, path):
        return [message["title"].partition("] ")[2] for at, message in self.received if at == path]


@pytest.fixture
def webhook(user):
    user.variables["no_proxy"] = "127.0.0.1"
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.may_answer_slow.set()
        server.shutdown()


def test_each_address_hears_once_even_one_that_was_down(user, ml, webhook):
    user.configure(f"notify = ['{webhook.address('/up')}', '{webhook.address('/down')}']")
    webhook.failing.add("/down")
    user.start_agent(ml.prefix, "--no-tray")
    user.wait_for_status("unverified")
    ml.install("--no-deps", "nvidia-nvjitlink==13.0.0")
    ((_, message),) = wait_for(lambda: webhook.received)
    assert message["title"] == f"[{socket.gethostname()}] ml: PyTorch is broken"
    assert (message["type"], "nvidia-nvjitlink >=13.2,<14" in message["message"]) == ("failure", True)
    assert user.wait_for_problems() == ["the json address in `notify` refused an alert"]

    ml.install("--no-deps", "nvidia-nvjitlink==13.2.0")
    wait_for(lambda: webhook.titles("/up")[1:])
    webhook.failing.clear()
    user.wait_for_report(lambda report: not report["agent"]["problems"] and webhook.titles("/down")[1:])
    assert webhook.titles("/up") == webhook.titles("/down") == ["ml: PyTorch is broken", "ml: PyTorch is repaired"]
    assert "hunter2" not in (user.state / "agent.log").read_text()


@pytest.mark.parametrize("paths", [["/slow"], ["/up", "/down"]], ids=["slow", "half of it is down"])
def test_an_address_that_may_have_the_alert_does_not_get_it_again(user, ml, webhook, paths):
    user.configure(f"notify = ['{', '.join(map(webhook.address, paths))}']")
    webhook.failing.add("/down")
    (ml.site / NCCL).unlink()
    user.start_agent(ml.prefix, "--no-tray", constants={"notify_limit_s": 8})
    (problem,) = user.wait_for_status("broken")["agent"]["problems"]  # so no alert is waiting
    assert ("may have missed an alert" in problem, webhook.titles(paths[0])) == (True, ["ml: PyTorch is broken"])


def test_an_address_that_cannot_be_reached_in_time_is_tried_again(monkeypatch):
    monkeypatch.setattr(remote, "TIME_LIMIT_S", 4)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # Once its queue is full, a server that accepts nothing lets no connection through.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
        pytest.raises(CanaryError, match="refused"),
    ):
        remote.send(sample(), f"json://127.0.0.1:{server.getsockname()[1]}/?cto=60")


def test_a_service_that_logs_before_it_connects_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        account = {"type": "service_account", "project_id": "lab", "private_key_id": "1", "private_key": key.decode()}
        account |= {"client_email": "agent@lab.example", "token_uri": f"http://127.0.0.1:{closed.getsockname()[1]}/"}
        (keyfile := tmp_path / "key.json").write_text(json.dumps(account))
        with pytest.raises(CanaryError, match="refused"):  # Firebase is asked nothing without a token
            remote.send(sample(), f"fcm://lab/device?keyfile={keyfile}")


def test_a_slow_mail_server_does_not_get_the_alert_again(monkeypatch):
    def greet_and_stall(server):
        connections.append(server.accept()[0])
        connections[0].sendall(b"220 ready\r\n")

    monkeypatch.setattr(remote, "TIME_LIMIT_S", 10)
    with socket.create_server(("127.0.0.1", 0)) as server:
        connections = []
        threading.Thread(target=greet_and_stall, args=[server], daemon=True).start()
        with pytest.raises(remote.MayHaveArrived):  # cto is the limit that Apprise would otherwise give up at
            remote.send(
                sample(), f"mailto://127.0.0.1:{server.getsockname()[1]}/?from=a@lab.example&smtp=127.0.0.1&cto=1"
            )
        connections[0].close()


def test_a_desktop_that_was_down_hears_what_an_address_took(user, ml, webhook, desktop):
    user.configure(f"notify = ['{webhook.address('/up')}']")
    desktop.stop("dunst")
    (ml.site / NCCL).unlink()
    user.start_agent(ml.prefix, "--no-tray")
    wait_for(lambda: webhook.received)
    desktop.start("dunst")
    assert desktop.wait_for_alert(1).startswith("ml: PyTorch is broken")
    assert webhook.titles("/up") == ["ml: PyTorch is broken"]


def test_the_test_alert_command_tries_each_address(user, webhook):
    user.configure(f"notify = ['{webhook.address('/up')}', 'nonsense://hunter2']")
    done = user.run("test-alert")
    assert (done.returncode, webhook.titles("/up")) == (2, ["cudacanary: test alert"])
    assert done.stderr == "cudacanary: the nonsense address in `notify` is not one that Apprise knows\n"


def scrape(port):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        return [sample for family in families for sample in family.samples]
    return []


def test_the_node_exporter_serves_the_metrics(user, ml, gpu):
    require("prometheus-node-exporter", "promtool")
    hostile = user.copy_of(ml.prefix, 'a "b" \\ c')
    file = user.folder / "textfiles/cudacanary.prom"
    user.configure(f"metrics_file = '{file}'")
    user.start_agent(hostile.prefix, "--no-tray")
    assert "cannot write the metrics" in user.wait_for_problems()[0]
    user.wait_for_status("ok")
    file.parent.mkdir()
    (hostile.site / NCCL).unlink()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with contextlib.closing(Processes()) as processes:
        options = [
            "--collector.disable-defaults",
            "--collector.textfile",
            f"--collector.textfile.directory={file.parent}",
        ]
        processes.spawn("exporter", ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *options])
        (finding,) = wait_for(lambda: [sample for sample in scrape(port) if sample.name == "cudacanary_finding"])
        values = {sample.name: sample.value for sample in scrape(port)}
    assert (finding.labels["environment"], finding.labels["finding"]) == ('a "b" \\ c', "library-deleted")
    assert values["node_textfile_scrape_error"] == 0
    assert time.time() - values["cudacanary_heartbeat_timestamp_seconds"] < 60
    must(["promtool", "check", "metrics"], input=file.read_text(), stdin=None)
    user.run("stop")
    assert not file.exists()


def test_the_alert_rules_fire_and_hold_back(tmp_path):
    require("promtool")

    def expect(name, minutes, labels=None, summary=None):
        alerts = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}] if labels else []
        return {"alertname": name, "eval_time": f"{minutes}m", "exp_alerts": alerts}

    error, warning = ({"environment": "ml", "level": level, "title": "why"} for level in ("error", "warning"))
    own = {"user": "me", "severity": "warning"}
    series = {
        'cudacanary_finding{environment="ml",level="error",title="why"}': "1x40",
        'cudacanary_finding{environment="ml",level="warning",title="why"}': "1x40",
        'cudacanary_agent_problems{user="me"}': "0x9 1x30",
        'cudacanary_heartbeat_timestamp_seconds{user="me"}': "0+60x20 1200x20",
    }
    cases = [
        *(expect(name, 1) for name in ("GpuStackBroken", "GpuStackAtRisk")),
        *(expect(name, 20) for name in ("CudacanaryDegraded", "CudacanaryDead")),
        expect("GpuStackBroken", 3, error | {"severity": "critical"}, "ml is broken: why"),
        expect("GpuStackAtRisk", 35, warning | {"severity": "warning"}, "ml is at risk: why"),
        expect("CudacanaryDegraded", 35, own, "The agent of me cannot do its whole job; `cudacanary status` says why"),
        expect("CudacanaryDead", 35, own, "The agent of me has died or is stuck"),
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    rules = str(data_file("service", "cudacanary.rules.yml"))
    test = {"rule_files": [rules], "tests": [{"interval": "1m", "input_series": inputs, "alert_rule_test": cases}]}
    (tmp_path / "test.yml").write_text(json.dumps(test))
    assert "SUCCESS" in must(["promtool", "test", "rules", tmp_path / "test.yml"])
