from memsvc.schema import Model


class SummaryPolicy(Model):
    prompt: str | None = None
