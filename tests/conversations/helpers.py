"""A client that sends whole conversations."""

USER = "/v1/users/aiko"


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[place % 2], "content": text} for place, text in enumerate(texts)]


def numbered(length, prefix="line"):
    return chat(*(f"{prefix} {number}" for number in range(length)))


class Session:
    def __init__(self, client, name="s"):
        self.client, self.name, self.url = client, name, f"{USER}/sessions/{name}"

    def send(self, messages, **fields):
        """Returns the positions of what was stored."""
        body = {"messages": messages, "history": True, **fields}
        reply = self.client.post(f"{self.url}/messages", json=body)
        assert reply.status_code == 201, reply.text
        return reply.json()["messages"]

    def ask(self, messages, **fields):
        body = {"messages": messages, "history": True, **fields}
        return self.client.post(f"{self.url}/context", json=body)

    def request(self, messages, **fields):
        return str(self.ask(messages, **fields).raise_for_status().json()["request"])

    def listed(self, key="content"):
        page = self.client.get(f"{self.url}/messages", params={"limit": 1000}).json()
        return [message.get(key) for message in page["messages"]]

    def erase(self, place):
        """Returns the receipt."""
        url = f"{self.url}/messages/{self.listed('id')[place]}"
        return self.client.delete(url).raise_for_status().json()


def found(client, query):
    return [
        each["text"]
        for each in client.post(f"{USER}/search", json={"query": query}).json()["results"]
    ]
