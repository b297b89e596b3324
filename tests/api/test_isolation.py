from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import bearer


def say(text, **fields):
    return {"messages": [{"id": "m", "role": "user", "content": text, **fields}]}


def everything(client, user, **options):
    """All that any route tells about a user."""
    root = f"/v1/users/{user}"
    replies = [
        client.get(f"{root}/export", **options),
        client.post(f"{root}/search", json={"query": "locker code"}, **options),
        client.post(f"{root}/sessions/new/context", json=say("My locker code?"), **options),
    ]
    return "".join(reply.raise_for_status().text for reply in replies)


def test_metadata_cannot_move_a_message_to_another_user(client):
    claim = {"user": "ben", "user_id": "ben", "scope_user": 1, "app": "other"}
    client.post("/v1/users/aiko/sessions/s/messages", json=say("locker code Q71", metadata=claim))
    assert "Q71" in everything(client, "aiko")
    assert "Q71" not in everything(client, "ben")


def test_concurrent_writers_with_the_same_ids_keep_to_their_own(memory, client, settle):
    keys = {app: memory.keys.create(app, admin=False).key for app in ("shop", "bank")}
    owners = [(app, user) for app in keys for user in ("aiko", "Aiko", "ben")]

    def write(app, user):
        body = say(f"locker code {app}-{user}")
        path = f"/v1/users/{user}/sessions/same/messages"
        client.post(path, json=body, headers=bearer(keys[app])).raise_for_status()

    with ThreadPoolExecutor(len(owners)) as pool:
        list(pool.map(write, *zip(*owners, strict=True)))
    settle()
    for app, user in owners:
        seen = everything(client, user, headers=bearer(keys[app]))
        assert [owner for owner in owners if "-".join(owner) in seen] == [(app, user)]
