"""The providers that the gateway serves. Each module has a provider's routes, and their calls."""

from memsvc.gateway.providers.anthropic import AnthropicProvider
from memsvc.gateway.providers.openai import OpenAIProvider

PROVIDERS = (OpenAIProvider(), AnthropicProvider())
