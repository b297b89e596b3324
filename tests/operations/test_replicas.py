import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import eventually

USER = "/v1/users/aiko"
EMBEDDED = "memsvc_chunks_embedded_total"


def add(client, *texts):
    messages = [{"id": text, "role": "user", "content": f"note {text}"} for text in texts]
    client.post(f"{USER}/sessions/s/messages", json={"messages": messages}).raise_for_status()


def search(client, query="note"):
    return client.post(f"{USER}/search", json={"query": query}).json()


def found(client):
    return {result["id"] for result in search(client)["results"]}


def total(server, metric):
    samples = re.findall(rf"^{metric}\S* (\S+)$", server.admin.get("/metrics").text, re.MULTILINE)
    return sum(map(float, samples))


def test_replicas_start_together_agree_at_once_and_share_the_work(installation):
    replicas = [installation.serve(), installation.serve()]
    try:
        with ThreadPoolExecutor() as pool:
            first, second = pool.map(lambda replica: replica.start(), replicas)
        add(first.client, "apple")
        assert found(second.client) == {"apple"}
        add(second.client, "pear")
        assert found(first.client) == {"apple", "pear"}
        first.wait_for_jobs("aiko")
        first.client.delete(f"{USER}/sessions/s/messages/apple").raise_for_status()
        assert found(second.client) == {"pear"}
        # A chunk is counted only after its vector has been committed.
        eventually(lambda: sum(total(each, EMBEDDED) for each in replicas) >= 2)
        embedded = {each: total(each, EMBEDDED) for each in replicas}
        assert sum(embedded.values()) == 2

        survivor, busy = sorted(replicas, key=embedded.get)
        add(busy.client, *map(str, range(100)))
        busy.kill()
        survivor.wait_for_jobs("aiko")
    finally:
        for replica in replicas:
            replica.stop()


def test_workers_serve_one_store_and_report_metrics_together(installation):
    with installation.serve("--workers", "2") as server:
        server.client.headers["Connection"] = "close"
        for number in range(8):
            add(server.client, str(number))
            assert len(found(server.client)) == number + 1
        adds = 'memsvc_request_seconds_count{method="POST",route="[^"]*messages"'
        eventually(lambda: total(server, adds) == 8)


def test_a_worker_process_does_the_background_work(installation, client):
    add(client, "apple")
    assert search(client)["pending"] == 1
    command = [sys.executable, "-m", "memsvc", "worker"]
    with subprocess.Popen(command, env=installation.environment()) as worker:
        try:
            eventually(lambda: search(client, "fruit")["pending"] == 0)
        finally:
            worker.terminate()
    assert worker.returncode == 0
