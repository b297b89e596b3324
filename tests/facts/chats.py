"""One session, driven over the API."""

FILLER = [
    ("How do herons hunt?", "They wait in the shallows and then strike at passing fish. " * 6),
    ("Why is bread kneaded?", "Kneading lines up the gluten, which then traps the gas. " * 6),
]


class Chat:
    def __init__(self, client, session="s", user="aiko"):
        self.client = client
        self.session = session
        self.user_url = f"/v1/users/{user}"
        self.url = f"{self.user_url}/sessions/{session}"

    def add(self, *messages, **fields):
        reply = self.client.post(f"{self.url}/messages", json={"messages": messages, **fields})
        assert reply.status_code == 201, reply.text
        return [each["id"] for each in reply.json()["messages"]]

    def say(self, text, reply="Noted.", **fields):
        """One exchange. Returns the id of the user's message."""
        turns = [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]
        return self.add(*(turn | fields for turn in turns))[0]

    def ramble(self, exchanges, **fields):
        pairs = (FILLER[number % len(FILLER)] for number in range(exchanges))
        self.add(
            *(
                {"role": role, "content": text, **fields}
                for pair in pairs
                for role, text in zip(("user", "assistant"), pair, strict=True)
            )
        )

    def erase(self, message_id):
        assert self.client.delete(f"{self.url}/messages/{message_id}").is_success

    def context(self, text="And then?", **fields):
        body = {"messages": [{"role": "user", "content": text}], "strategy": "summary"}
        reply = self.client.post(
            f"{self.url}/context", json=body | {"budget_tokens": 4000} | fields
        )
        assert reply.status_code == 200, reply.text
        return reply.json()

    def facts(self):
        reply = self.client.get(f"{self.user_url}/facts", params={"session": self.session})
        return reply.json()["facts"]

    def values(self):
        return [fact["value"] for fact in self.facts()]

    def summaries(self):
        return self.client.get(f"{self.url}/summaries").json()["summaries"]

    def summarise(self):
        reply = self.client.post(f"{self.url}/summaries")
        assert reply.status_code == 200, reply.text
        return reply.json()
